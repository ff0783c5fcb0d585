//! `brine cp`. Files wait on the master, in a parcel, so that the job needs no more of the CLI
//! than any other does.

use std::io::{self, BufWriter, Read, Write};
use std::path::{Path, PathBuf};

use brine_files::parcel;
use brine_proto::client::Client;
use brine_proto::limits::PIECE;
use brine_proto::v1::use_parcel::Action;
use brine_proto::v1::{Entry, Run, Status, Submit, UseParcel};
use serde_json::{Value as Json, json};
use tokio::runtime::Runtime;

use super::ctrl_c::CtrlC;
use super::follow::Transfer;
use super::job;
use crate::args::CpArgs;
use crate::display::progress::Bar;
use crate::failure::{Exit, Failure};

fn use_of(parcel: &str, action: Action, minion: &str) -> UseParcel {
    UseParcel {
        parcel: parcel.into(),
        action: action.into(),
        minion: minion.into(),
        ..Default::default()
    }
}

pub async fn run(client: &mut Client, args: &CpArgs) -> Result<(), Failure> {
    let target = args.sending.targeting.target(&args.target)?;
    if args.sending.targeting.preview_target {
        return job::preview(client, &target, args.sending.format.out).await;
    }
    let remote = if args.from { args.sources.as_slice() } else { std::slice::from_ref(&args.dest) };
    if let Some(path) =
        remote.iter().find(|path| !path.to_str().is_some_and(|path| path.starts_with(['/', '~'])))
    {
        return Err(Failure::usage(format!(
            "{} is on the minions, so write it as an absolute path",
            path.display()
        )));
    }
    match args.from {
        true => std::fs::create_dir_all(&args.dest)
            .map_err(|error| format!("{}: {error}", args.dest.display())),
        false => parcel::names(&args.sources).map(drop).map_err(|error| error.to_string()),
    }
    .map_err(Failure::usage)?;
    client.preview(&target).await?;

    let function = if args.from { "cp.collect" } else { "cp.receive" };
    let submit = Submit { target: Some(target), ..Submit::new("", function, [""; 0]) };
    let id = submit.request_id.clone();
    client.use_parcel(use_of(&id, Action::Create, "")).await?;
    let result = transfer(client, submit, args).await;
    // The job may go on after any other end, and the master then deletes the parcel when it is over.
    let is_over = match &result {
        Ok(()) => !args.detach,
        Err(failure) => !matches!(failure.exit, Exit::MasterAway | Exit::PipeClosed),
    };
    if is_over {
        let _ = client.use_parcel(use_of(&id, Action::Delete, "")).await;
    }
    result
}

async fn transfer(client: &mut Client, mut submit: Submit, args: &CpArgs) -> Result<(), Failure> {
    let (id, ctrl_c) = (submit.request_id.clone(), CtrlC::catch()?);
    ctrl_c.say("Nothing was sent to any minion.".into());
    let collection = Collection { parcel: id.clone(), folder: args.dest.clone() };
    let (transfer, kwargs) = if args.from {
        (Transfer::FromMinions(&collection), json!({"paths": args.sources, "parcel": id}))
    } else {
        let size = upload(client, &id, args.sources.clone()).await?;
        let lone_file = matches!(&args.sources[..], [source] if source.is_file());
        (
            Transfer::ToMinions(size),
            json!({"dest": args.dest, "parcel": id, "size": size, "lone_file": lone_file}),
        )
    };
    let entry = |(key, value): (&String, &Json)| Entry {
        key: key.clone(),
        value: Some(value.clone().into()),
    };
    submit.call.get_or_insert_default().kwargs =
        kwargs.as_object().into_iter().flatten().map(entry).collect();
    let jid = job::send(client, submit, &args.sending, &ctrl_c).await?;
    if args.detach {
        job::print_jid(&jid)
    } else {
        job::following(&args.sending, false, Some(transfer)).attach(client, &jid, &ctrl_c).await
    }
}

/// Returns the parcel's size.
async fn upload(client: &Client, id: &str, sources: Vec<PathBuf>) -> io::Result<u64> {
    Stream::open(client, use_of(id, Action::Write, ""), move |mut stream| {
        stream.bar = Some((Bar::new(), sources.iter().map(|source| parcel::measure(source)).sum()));
        parcel::pack(&sources, &mut BufWriter::with_capacity(PIECE, &mut stream))?;
        Ok(stream.request.offset)
    })
    .await
}

/// Where `--from` puts what the minions have sent.
pub struct Collection {
    parcel: String,
    folder: PathBuf,
}

impl Collection {
    /// Makes the run show where its files are here, or why they are not.
    pub async fn save(&self, client: &mut Client, run: &mut Run) {
        let Some(outcome) =
            run.outcome.as_mut().filter(|outcome| outcome.status() == Status::Succeeded)
        else {
            return;
        };
        let folder = self.folder.join(&run.minion);
        let request = use_of(&self.parcel, Action::Read, &run.minion);
        match Stream::open(client, request, move |mut stream| {
            parcel::unpack(&mut stream, Path::new(&folder), None)
        })
        .await
        {
            Ok(files) => {
                outcome.value = Some(
                    files
                        .iter()
                        .map(|file| (file.to_string_lossy(), true))
                        .collect::<Json>()
                        .into(),
                )
            }
            Err(error) => {
                outcome.set_status(Status::Failed);
                (outcome.value, outcome.retcode) = (None, Some(1));
                outcome.reason = format!(
                    "The minion has sent its files, and they cannot be saved here: {error}."
                );
                run.status = outcome.status;
            }
        }
        let _ = client.use_parcel(use_of(&self.parcel, Action::Delete, &run.minion)).await;
    }
}

/// One stream of a parcel, for code that blocks.
struct Stream {
    client: Client,
    runtime: Runtime,
    /// Its offset is where the stream stands.
    request: UseParcel,
    piece: io::Cursor<Vec<u8>>,
    /// With the size to expect.
    bar: Option<(Bar, u64)>,
}

impl Stream {
    /// `work` gets a thread of its own.
    async fn open<T: Send + 'static>(
        client: &Client,
        request: UseParcel,
        work: impl FnOnce(Self) -> io::Result<T> + Send + 'static,
    ) -> io::Result<T> {
        let client = client.another();
        let open = move || {
            work(Self {
                client,
                runtime: super::runtime()?,
                request,
                piece: Default::default(),
                bar: None,
            })
        };
        tokio::task::spawn_blocking(open).await?
    }

    fn exchange(&mut self, data: &[u8]) -> io::Result<Vec<u8>> {
        let request = UseParcel { data: data.to_vec().into(), ..self.request.clone() };
        let read =
            self.runtime.block_on(self.client.use_parcel(request)).map_err(io::Error::other)?;
        self.request.offset += (data.len() + read.len()) as u64;
        if let Some((bar, size)) = &mut self.bar {
            bar.show_bytes(self.request.offset, *size, "Handing the files to the master");
        }
        Ok(read.into())
    }
}

impl Read for Stream {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        if self.piece.position() == self.piece.get_ref().len() as u64 {
            self.piece = io::Cursor::new(self.exchange(&[])?);
        }
        self.piece.read(buffer)
    }
}

impl Write for Stream {
    fn write(&mut self, data: &[u8]) -> io::Result<usize> {
        let piece = &data[..data.len().min(PIECE)];
        self.exchange(piece).map(|_| piece.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        self.exchange(&[]).map(drop)
    }
}
