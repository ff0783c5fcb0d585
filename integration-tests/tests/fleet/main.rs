//! Tests with real processes, sockets and signals. They are one program, so that they link once.

mod absence;
mod bad_input;
mod command_line;
mod demo;
mod enrolment;
mod environment;
mod events;
mod functions;
mod output;
mod processes;
mod restarts;
mod stopping;
