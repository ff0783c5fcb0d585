//! Storage for parcels: the files of a `brine cp` on their way through the master.

use std::io;
use std::time::Duration;

/// Where parcels are kept. An error of the kind `NotConnected` is temporary.
pub trait ParcelStore: Send + Sync {
    /// Each parcel, with the time since the client last wrote to it, or a stream came or went.
    fn list(&self) -> io::Result<Vec<(String, Duration)>>;
    /// `owner` is the name of the guest who makes the parcel, or empty for an operator.
    fn create(&self, parcel: &str, owner: &str) -> io::Result<()>;
    fn owner(&self, parcel: &str) -> io::Result<Option<String>>;
    fn length(&self, parcel: &str, stream: &str) -> io::Result<Option<u64>>;
    /// Reads one piece of a stream.
    fn read(&self, parcel: &str, stream: &str, offset: u64) -> io::Result<Vec<u8>>;
    /// An empty piece ends the stream, and makes it durable.
    fn write(&self, parcel: &str, stream: &str, offset: u64, data: &[u8]) -> io::Result<()>;
    /// Deletes one stream, or the whole parcel if `stream` is `None`.
    fn delete(&self, parcel: &str, stream: Option<&str>) -> io::Result<()>;
}
