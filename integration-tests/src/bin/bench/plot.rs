//! Draws the benchmark's plot: Brine beside Salt, and how a job's time grows with the fleet.

use std::error::Error;
use std::path::Path;

use plotters::coord::Shift;
use plotters::prelude::*;
use plotters::style::text_anchor::{HPos, Pos, VPos};

use crate::samples::{count, number};

const COLOURS: [RGBColor; 4] =
    [RGBColor(0, 114, 178), RGBColor(213, 94, 0), RGBColor(0, 158, 115), RGBColor(90, 90, 90)];
const FONT: &str = "sans-serif";

type Area<'a> = DrawingArea<SVGBackend<'a>, Shift>;

#[derive(Default)]
pub struct Figures {
    /// For each piece of work, how many times better than Salt Brine is.
    pub ratios: Vec<(String, f64)>,
    /// Named lines, whose points are a number of minions and a time in milliseconds.
    pub growth: Vec<(&'static str, Vec<(f64, f64)>)>,
}

impl Figures {
    pub fn draw(&self, path: &Path) -> Result<(), Box<dyn Error>> {
        let root = SVGBackend::new(path, (1100, 400)).into_drawing_area();
        root.fill(&WHITE)?;
        let (left, right) = root.split_horizontally(660);
        self.draw_ratios(&left)?;
        self.draw_growth(&right)?;
        Ok(root.present()?)
    }

    fn draw_ratios(&self, area: &Area) -> Result<(), Box<dyn Error>> {
        let mut chart = ChartBuilder::on(area)
            .caption("Times better than Salt", (FONT, 20))
            .margin(16)
            .margin_left(300)
            .x_label_area_size(40)
            .build_cartesian_2d((1.0..2000.0).log_scale(), self.ratios.len() as f64..0.0)?;
        let label = |x: &f64| count(*x as usize);
        let mut mesh = chart.configure_mesh();
        mesh.disable_y_mesh().max_light_lines(0).label_style((FONT, 15));
        mesh.x_label_formatter(&label).draw()?;
        let style = |side| TextStyle::from((FONT, 15)).pos(Pos::new(side, VPos::Center));
        for (row, (name, ratio)) in (0..).map(f64::from).zip(&self.ratios) {
            let bar = [(1.0, row + 0.2), (*ratio, row + 0.8)];
            chart.draw_series([Rectangle::new(bar, COLOURS[0].filled())])?;
            let [(start, y), (end, _)] =
                [1.0, *ratio].map(|x| chart.backend_coord(&(x, row + 0.5)));
            area.draw_text(&name.replace('`', ""), &style(HPos::Right), (start - 8, y))?;
            area.draw_text(&number(*ratio), &style(HPos::Left), (end + 6, y))?;
        }
        Ok(())
    }

    fn draw_growth(&self, area: &Area) -> Result<(), Box<dyn Error>> {
        let mut chart = ChartBuilder::on(area)
            .caption("A job for all simulated minions", (FONT, 20))
            .margin(16)
            .margin_right(30)
            .x_label_area_size(40)
            .y_label_area_size(70)
            .build_cartesian_2d((100.0..10_000.0).log_scale(), (0.5..10_000.0).log_scale())?;
        let label = |value: &f64| count(*value as usize);
        let mut mesh = chart.configure_mesh();
        mesh.max_light_lines(0).label_style((FONT, 15)).x_desc("Minions").y_desc("Milliseconds");
        mesh.x_label_formatter(&label).y_label_formatter(&label).draw()?;
        for ((name, points), colour) in self.growth.iter().zip(COLOURS) {
            let line = LineSeries::new(points.clone(), colour.filled().stroke_width(2));
            chart.draw_series(line.point_size(3))?.label(*name).legend(move |(x, y)| {
                PathElement::new([(x, y), (x + 18, y)], colour.stroke_width(3))
            });
        }
        let mut legend = chart.configure_series_labels();
        legend.position(SeriesLabelPosition::UpperLeft).label_font((FONT, 15));
        Ok(legend.background_style(WHITE).draw()?)
    }
}
