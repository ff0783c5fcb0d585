//! Tests with real processes, sockets and signals. They are one program, so that they link once.

mod absence;
mod authority;
mod backups;
mod bad_input;
mod chaos;
mod command_line;
mod demo;
mod enrolment;
mod environment;
mod events;
mod formats;
mod full_disks;
mod functions;
mod hosts;
mod leaks;
mod limits;
mod links;
mod output;
mod processes;
mod restarts;
mod services;
mod stopping;
mod storage;
mod submissions;
