//! `brine cp`. Files wait on the master, in a parcel, so that the job needs no more of the CLI
//! than any other does.

use std::io::{self, BufWriter, Read, Write};
use std::path::{Path, PathBuf};

use brine_fileserver::parcel;
use brine_messages::limits::PIECE;
use brine_messages::v1::error::Kind;
use brine_messages::v1::use_parcel::Action;
use brine_messages::v1::{Entry, Run, Status, Submit, UseParcel};
use brine_proto::client::{Client, ClientError};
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
    let (sources, dest) = check_paths(args)?;
    client.preview(&target).await?;

    let function = if args.from { "cp.collect" } else { "cp.receive" };
    let mut submit = Submit { target: Some(target), ..Submit::new("", function, [""; 0]) };
    let (id, ctrl_c) = (submit.request_id.clone(), CtrlC::catch()?);
    ctrl_c.say("Nothing was sent to any minion.".into());
    client.use_parcel(use_of(&id, Action::Create, "")).await?;
    let collection = Collection { parcel: id.clone(), folder: dest.into() };
    let copy = async {
        let (transfer, kwargs) = if args.from {
            (Transfer::FromMinions(&collection), json!({"paths": sources, "parcel": id}))
        } else {
            let size = upload(client, &id, sources.into()).await?;
            let lone_file = matches!(sources, [source] if source.is_file());
            (
                Transfer::ToMinions(size),
                json!({"dest": dest, "parcel": id, "size": size, "lone_file": lone_file}),
            )
        };
        let entry = |(key, value): (&String, &Json)| Entry {
            key: key.clone(),
            value: Some(value.clone().into()),
        };
        submit.call.get_or_insert_default().kwargs =
            kwargs.as_object().into_iter().flatten().map(entry).collect();
        let jid = job::send(client, submit, &args.sending, &ctrl_c).await?;
        match args.detach {
            true => job::print_jid(&jid),
            false => {
                job::following(&args.sending, false, Some(transfer))
                    .attach(client, &jid, &ctrl_c)
                    .await
            }
        }
    };
    let result = copy.await;
    let is_away = result.as_ref().is_err_and(|failure| failure.exit == Exit::MasterAway);
    if !(is_away || args.detach && result.is_ok()) {
        tidy_up(client, &id).await;
    }
    result
}

/// Returns the sources and the destination.
fn check_paths(args: &CpArgs) -> Result<(&[PathBuf], &Path), Failure> {
    let Some((dest, sources @ [_, ..])) = args.paths.split_last() else {
        return Err(Failure::usage(
            "the destination is missing: write brine cp TARGET SOURCE… DEST",
        ));
    };
    if sources.iter().any(|source| source.starts_with("salt://")) {
        return Err(Failure::usage("for a salt:// file, use brine TARGET cp.get_file SOURCE DEST"));
    }
    let remote = if args.from { sources } else { std::slice::from_ref(dest) };
    if let Some(path) =
        remote.iter().find(|path| !path.to_str().is_some_and(|path| path.starts_with(['/', '~'])))
    {
        return Err(Failure::usage(format!(
            "{} is on the minions, so write it as an absolute path",
            path.display()
        )));
    }
    match args.from {
        true => brine_sys::paths::ResolvedPath::make_folders(dest, Default::default())
            .map(drop)
            .map_err(|error| format!("{}: {error}", dest.display())),
        false => parcel::names(sources).map(drop).map_err(|error| error.to_string()),
    }
    .map_err(Failure::usage)?;
    Ok((sources, dest))
}

/// A job that goes on keeps its parcel, which the master deletes later.
async fn tidy_up(client: &mut Client, id: &str) {
    let is_over = match client.job(id).await {
        Ok(job) => job.count(Status::is_open) == 0,
        Err(error) => matches!(error, ClientError::Refused(why) if why.kind() == Kind::NotFound),
    };
    if is_over {
        let _ = client.use_parcel(use_of(id, Action::Delete, "")).await;
    }
}

/// Returns the parcel's size.
async fn upload(client: &Client, id: &str, sources: Vec<PathBuf>) -> Result<u64, Failure> {
    let send = move |mut stream: Stream| {
        stream.bar = Some((Bar::new(), sources.iter().map(|source| parcel::measure(source)).sum()));
        let packed = parcel::pack(&sources, &mut BufWriter::with_capacity(PIECE, &mut stream));
        let exit = if stream.has_failed { Exit::NoMaster } else { Exit::Failed };
        Ok(packed
            .map(|()| stream.request.offset)
            .map_err(|error| Failure::new(exit, format!("{error}; nothing was sent"))))
    };
    Stream::open(client, use_of(id, Action::Write, ""), send).await?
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
    /// The master has refused, or gone away.
    has_failed: bool,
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
                has_failed: false,
            })
        };
        tokio::task::spawn_blocking(open).await?
    }

    fn exchange(&mut self, data: &[u8]) -> io::Result<Vec<u8>> {
        let request = UseParcel { data: data.to_vec().into(), ..self.request.clone() };
        // A buffer that is dropped writes once more, and must not wait for the master again.
        if std::mem::replace(&mut self.has_failed, true) {
            return Err(io::ErrorKind::NotConnected.into());
        }
        let read =
            self.runtime.block_on(self.client.use_parcel(request)).map_err(io::Error::other)?;
        self.has_failed = false;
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
