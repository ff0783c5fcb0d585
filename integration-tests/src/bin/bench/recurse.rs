//! Measures the first `file.recurse` of a folder, and of one with ten times as many files.
//! `BENCH_FILES` sets the number of files in the smaller folder.

use std::fs;
use std::time::Duration;

use brine_integration_tests::harness::*;

use crate::peer::{Contender, Salt};
use crate::report::{Report, verdict};
use crate::samples::{Samples, count, ms, number, time, time_call};

const FILES: usize = 2000;
const FILES_IN_A_FOLDER: usize = 100;
const TARGET: f64 = 12.0;
/// Salt's master caches its list of files for 20 s, and does not see new files until then.
const LISTING_EXPIRES: Duration = Duration::from_secs(21);

/// The median time of `runs` runs for each size. Before each run, the minion has neither the files
/// nor a cache.
fn first_runs(fleet: &impl Contender, sizes: [usize; 2], runs: usize) -> [Duration; 2] {
    let folder = tempfile::tempdir().unwrap();
    let target = folder.path().join("site");
    let name_of = |number: usize| format!("{}/{number}.conf", number / FILES_IN_A_FOLDER);
    let contents_of = |number| format!("key = {number}\n").repeat(50);
    for size in sizes {
        for number in 0..size {
            let path = fleet.file_root().join(format!("site{size}")).join(name_of(number));
            fs::create_dir_all(path.parent().unwrap()).unwrap();
            fs::write(path, contents_of(number)).unwrap();
        }
        let state = format!("{}: {{file.recurse: [source: salt://site{size}]}}", target.display());
        fs::write(fleet.file_root().join(format!("recurse{size}.sls")), state).unwrap();
    }
    let_pass(LISTING_EXPIRES);
    sizes.map(|size| {
        let run = |number: usize| {
            // Move the old files aside, as deleting so many can keep the disk busy well into the
            // next run.
            for path in [target.clone(), fleet.file_cache()].iter().filter(|path| path.exists()) {
                fs::rename(path, path.with_extension(format!("before-{size}-{number}"))).unwrap();
            }
            nix::unistd::sync();
            let mut apply = fleet.command(&["m1", "state.apply", &format!("recurse{size}")]);
            let elapsed = time_call(&mut apply, "\nSucceeded: 1 (changed=1)\n", 1);
            for number in 0..size {
                let found = fs::read_to_string(target.join(name_of(number))).unwrap();
                assert_eq!(found, contents_of(number));
            }
            elapsed
        };
        (0..runs).map(run).collect::<Samples>().median()
    })
}

pub fn measure(report: &mut Report) {
    let files = std::env::var("BENCH_FILES").map_or(FILES, |files| files.parse().unwrap());
    let sizes = [files, 10 * files];
    let salt = std::env::var_os("SALT_FLEET")
        .map(|folder| Salt(folder.into()).with_one_minion(|salt| first_runs(salt, sizes, 1)));
    let brine = first_runs(&Fleet::start(1), sizes, 3);

    report.table("The first `file.recurse`", &["Files", "Brine", "Salt", "Times better", "Target"]);
    for (index, size) in sizes.into_iter().enumerate() {
        let salts = salt.map_or("not run".into(), |salt| time(salt[index]));
        let lead = salt.map(|salt| number(ms(salt[index]) / ms(brine[index]))).unwrap_or_default();
        report.row(&[&count(size), &time(brine[index]), &salts, &lead, ""]);
    }
    let ratio = |[few, many]: [Duration; 2]| ms(many) / ms(few);
    let salts = salt.map_or("not run".into(), |salt| number(ratio(salt)));
    let target = verdict(&format!("at most {TARGET}"), ratio(brine) <= TARGET);
    report.row(&["Ratio of the two", &number(ratio(brine)), &salts, "", &target]);
}
