//! Answers a worker's requests for listings, checksums and the contents of files.

use std::fs::File;
use std::io::{self, ErrorKind, Read, Seek, SeekFrom};

use brine_messages::limits::{FILES_AT_ONCE, PIECE};
use brine_messages::v1::worker_request::Body as Request;
use brine_messages::v1::worker_response::Body as Response;
use brine_messages::v1::{FileName, FindFiles, Findings, Nothing, TreeFacts, WorkerResponse};

use super::Roots;

/// Reads as much of a file as one response carries, from `offset` on.
pub fn read_piece(mut file: &File, offset: u64) -> io::Result<Vec<u8>> {
    let mut data = Vec::with_capacity(PIECE);
    file.seek(SeekFrom::Start(offset))?;
    file.take(PIECE as u64).read_to_end(&mut data)?;
    Ok(data)
}

fn cannot_serve(FileName { path, .. }: &FileName, error: io::Error) -> Response {
    Response::Error(format!("The file server cannot serve salt://{path:.200}: {error}."))
}

impl Roots {
    /// Answers a request about files. It may block for as long as the disk does.
    pub fn answer(&self, request: Request) -> Response {
        match request {
            Request::ListFiles(list) => match self.page(&list) {
                Ok(page) => Response::Files(page),
                Err(error) => {
                    Response::Error(format!("The file server cannot list its files: {error}."))
                }
            },
            Request::FindFile(name) => {
                self.find(&name, false).unwrap_or(Response::Error(String::new()))
            }
            Request::FindFiles(FindFiles { names }) => {
                // The worker needs the first file now, and prefetches the rest.
                let names = names.iter().take(FILES_AT_ONCE).enumerate();
                let answers = names.map(|(index, name)| WorkerResponse {
                    id: 0,
                    body: self.find(name, index > 0),
                });
                Response::Findings(Findings { answers: answers.collect() })
            }
            Request::ReadFile(read) => {
                let name = read.name.unwrap_or_default();
                let file = self.open(&name).and_then(|file| file.ok_or(ErrorKind::NotFound.into()));
                match file.and_then(|file| read_piece(&file, read.offset)) {
                    Ok(data) => Response::Data(data.into()),
                    Err(error) => cannot_serve(&name, error),
                }
            }
            Request::GetPython(get) => Response::Python(self.python(&get)),
            Request::FindModule(function) => {
                self.module(&function).map_or(Response::Done(Nothing {}), Response::Module)
            }
            Request::GetTree(_) => Response::Tree(TreeFacts {
                environments: self.environments(),
                ..TreeFacts::default()
            }),
            _ => Response::Error("This function needs a master.".into()),
        }
    }

    /// The file's facts, or `Done` if there is no such file. Only a prefetch can get `None`, for a
    /// large file whose checksum is not cached.
    fn find(&self, name: &FileName, is_prefetch: bool) -> Option<Response> {
        let facts = match self.open(name) {
            Ok(Some(file)) => self.checksums.facts(file, is_prefetch),
            Ok(None) => return Some(Response::Done(Nothing {})),
            Err(error) => Err(error),
        };
        match facts {
            Ok(facts) => facts.map(Response::File),
            Err(error) => Some(cannot_serve(name, error)),
        }
    }
}
