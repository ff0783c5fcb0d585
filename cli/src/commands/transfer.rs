//! Moves the files of `brine cp` between this host and a parcel on the master.

use std::io::{self, BufWriter, Read, Write};
use std::path::{Path, PathBuf};

use brine_fileserver::parcel;
use brine_messages::limits::PIECE;
use brine_messages::v1::use_parcel::Action;
use brine_messages::v1::{Run, Status, UseParcel};
use brine_proto::client::Client;
use serde_json::Value as Json;
use tokio::runtime::Runtime;

use crate::display::progress::Bar;
use crate::failure::{Exit, Failure};

/// A request about a parcel. `minion` names one minion's upload in it, and is otherwise empty.
pub fn parcel_request(parcel: &str, action: Action, minion: &str) -> UseParcel {
    UseParcel {
        parcel: parcel.into(),
        action: action.into(),
        minion: minion.into(),
        ..Default::default()
    }
}

/// Packs the sources into the parcel on the master, and returns the parcel's size.
pub async fn upload(client: &Client, id: &str, sources: Vec<PathBuf>) -> Result<u64, Failure> {
    let send = move |mut stream: ParcelStream| {
        stream.bar = Some((Bar::new(), sources.iter().map(|source| parcel::measure(source)).sum()));
        let packed = parcel::pack(&sources, &mut BufWriter::with_capacity(PIECE, &mut stream));
        let exit = if stream.has_failed { Exit::NoMaster } else { Exit::Failed };
        Ok(packed
            .map(|()| stream.request.offset)
            .map_err(|error| Failure::new(exit, format!("{error}; nothing was sent"))))
    };
    ParcelStream::open(client, parcel_request(id, Action::Write, ""), send).await?
}

/// The destination of `brine cp --from`: the parcel to which minions upload, and the local folder.
pub struct Collection {
    pub parcel: String,
    pub folder: PathBuf,
}

impl Collection {
    /// Downloads the files of a successful run. The run's outcome is then rewritten to list the
    /// local paths, or to say why the files could not be saved.
    pub async fn save(&self, client: &mut Client, run: &mut Run) {
        let Some(outcome) =
            run.outcome.as_mut().filter(|outcome| outcome.status() == Status::Succeeded)
        else {
            return;
        };
        let folder = self.folder.join(&run.minion);
        let request = parcel_request(&self.parcel, Action::Read, &run.minion);
        let unpack =
            move |mut stream: ParcelStream| parcel::unpack(&mut stream, Path::new(&folder), None);
        match ParcelStream::open(client, request, unpack).await {
            Ok(files) => {
                let saved: Json = files.iter().map(|file| (file.to_string_lossy(), true)).collect();
                outcome.value = Some(saved.into());
            }
            Err(error) => {
                outcome.set_status(Status::Failed);
                outcome.value = None;
                outcome.retcode = Some(1);
                outcome.reason = format!(
                    "The minion has sent its files, and they cannot be saved here: {error}."
                );
                run.status = outcome.status;
            }
        }
        let _ = client.use_parcel(parcel_request(&self.parcel, Action::Delete, &run.minion)).await;
    }
}

/// One stream of a parcel on the master, as a blocking `Read` and `Write`.
struct ParcelStream {
    client: Client,
    runtime: Runtime,
    /// The template for each request. Its offset is the stream's current position.
    request: UseParcel,
    /// The rest of the piece that was last read from the master.
    piece: io::Cursor<Vec<u8>>,
    /// A progress bar, and the total number of bytes to expect.
    bar: Option<(Bar, u64)>,
    /// The master has refused a request, or has gone away.
    has_failed: bool,
}

impl ParcelStream {
    /// Opens the stream and passes it to `work`, on a thread that may block.
    async fn open<T: Send + 'static>(
        client: &Client,
        request: UseParcel,
        work: impl FnOnce(Self) -> io::Result<T> + Send + 'static,
    ) -> io::Result<T> {
        let client = client.another();
        let open = move || {
            work(Self {
                client,
                runtime: crate::runtime::new()?,
                request,
                piece: Default::default(),
                bar: None,
                has_failed: false,
            })
        };
        tokio::task::spawn_blocking(open).await?
    }

    /// Sends `data` to the master, and returns the bytes that it sends back.
    fn exchange(&mut self, data: &[u8]) -> io::Result<Vec<u8>> {
        let request = UseParcel { data: data.to_vec().into(), ..self.request.clone() };
        // Fail at once after an earlier failure: a `BufWriter` writes once more when it is dropped,
        // and must not wait for the master again.
        if self.has_failed {
            return Err(io::ErrorKind::NotConnected.into());
        }
        let response = self.runtime.block_on(self.client.use_parcel(request));
        self.has_failed = response.is_err();
        let read = response.map_err(io::Error::other)?;
        self.request.offset += (data.len() + read.len()) as u64;
        if let Some((bar, size)) = &mut self.bar {
            bar.show_bytes(self.request.offset, *size, "Handing the files to the master");
        }
        Ok(read.into())
    }
}

impl Read for ParcelStream {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        if self.piece.position() == self.piece.get_ref().len() as u64 {
            self.piece = io::Cursor::new(self.exchange(&[])?);
        }
        self.piece.read(buffer)
    }
}

impl Write for ParcelStream {
    fn write(&mut self, data: &[u8]) -> io::Result<usize> {
        let piece = &data[..data.len().min(PIECE)];
        self.exchange(piece).map(|_| piece.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        self.exchange(&[]).map(drop)
    }
}
