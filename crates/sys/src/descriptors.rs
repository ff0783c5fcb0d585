//! Pipes and other descriptors that pass between processes.

use std::ffi::{CStr, CString};
use std::fs::{self, File};
use std::io::{self, Seek, Write};
use std::os::fd::{AsFd, AsRawFd, FromRawFd, OwnedFd};

use nix::fcntl::{FcntlArg, OFlag, fcntl};

/// Marks every descriptor from 3 up to close on exec, inherited ones too.
pub(crate) fn close_all_on_exec() -> io::Result<()> {
    // SAFETY: with this flag the call closes nothing, so no descriptor's owner is surprised.
    let result =
        unsafe { libc::syscall(libc::SYS_close_range, 3, u32::MAX, libc::CLOSE_RANGE_CLOEXEC) };
    if result == 0 { Ok(()) } else { close_listed_on_exec() }
}

/// For kernels before 5.11, which lack `CLOSE_RANGE_CLOEXEC`.
fn close_listed_on_exec() -> io::Result<()> {
    for entry in fs::read_dir("/proc/self/fd")? {
        let number = entry?.file_name().to_str().and_then(|name| name.parse::<i32>().ok());
        if let Some(fd @ 3..) = number {
            // SAFETY: it only sets a flag, and fails harmlessly on a descriptor that is gone.
            unsafe { libc::fcntl(fd, libc::F_SETFD, libc::FD_CLOEXEC) };
        }
    }
    Ok(())
}

/// Starts writing the file's dirty pages to disk, so that a later sync has less to wait for.
pub fn begin_sync(file: &File) {
    // SAFETY: it is given an open descriptor, and no memory.
    unsafe { libc::sync_file_range(file.as_raw_fd(), 0, 0, libc::SYNC_FILE_RANGE_WRITE) };
}

/// A file that is only in memory, for handing bytes to a child without ever blocking on it.
pub fn memory_file(name: &str, contents: &[u8]) -> io::Result<File> {
    let mut file = match memfd_create(&CString::new(name)?) {
        Ok(fd) => File::from(fd),
        // Kernels before 3.17.
        Err(nix::Error::ENOSYS) => {
            let template = format!("/dev/shm/{name}.XXXXXX");
            let (fd, path) = nix::unistd::mkstemp(template.as_str())?;
            fs::remove_file(path)?;
            File::from(fd)
        }
        Err(error) => return Err(error.into()),
    };
    file.write_all(contents)?;
    file.rewind()?;
    Ok(file)
}

/// Makes the system call directly, as glibc has had a wrapper only since 2.27.
fn memfd_create(name: &CStr) -> nix::Result<OwnedFd> {
    // SAFETY: the kernel only reads the name, which ends in a NUL.
    let fd = unsafe { libc::syscall(libc::SYS_memfd_create, name.as_ptr(), libc::MFD_CLOEXEC) };
    // SAFETY: the descriptor is new, so nothing else owns it.
    nix::Error::result(fd).map(|fd| unsafe { OwnedFd::from_raw_fd(fd as i32) })
}

/// Whether a link in `/proc/PID/fd` leads to a [`memory_file`] of this name.
pub(crate) fn is_memory_file(target: &std::path::Path, name: &str) -> bool {
    let Some(path) = target.to_str().and_then(|path| path.strip_suffix(" (deleted)")) else {
        return false;
    };
    path.strip_prefix("/memfd:") == Some(name) || path.starts_with(&format!("/dev/shm/{name}."))
}

/// A pipe for a child's output: the end to read, which never blocks, and the end to write.
pub fn output_pipe() -> io::Result<(File, File)> {
    let (reader, writer) = nix::unistd::pipe2(OFlag::O_CLOEXEC)?;
    fcntl(&reader, FcntlArg::F_SETFL(OFlag::O_NONBLOCK))?;
    // A larger pipe is only faster, so a refusal doesn't matter.
    let _ = fcntl(&reader, FcntlArg::F_SETPIPE_SZ(256 * 1024));
    Ok((reader.into(), writer.into()))
}

/// How many bytes a pipe holds at this moment.
pub fn bytes_waiting(pipe: &impl AsFd) -> usize {
    let mut count: libc::c_int = 0;
    // SAFETY: FIONREAD writes one int, and `count` is one.
    let result = unsafe { libc::ioctl(pipe.as_fd().as_raw_fd(), libc::FIONREAD, &mut count) };
    if result == 0 { usize::try_from(count).unwrap_or(0) } else { 0 }
}

/// The pid that holds an `fcntl` write lock on the file, if there is such a lock. The pid is 0 or
/// -1 if the kernel cannot name the holder.
pub fn write_lock_holder(file: &File) -> Option<i32> {
    // SAFETY: it is all integers, and zeros describe the whole file.
    let mut lock: libc::flock = unsafe { std::mem::zeroed() };
    lock.l_type = libc::F_RDLCK as _;
    fcntl(file, FcntlArg::F_GETLK(&mut lock)).ok()?;
    (i32::from(lock.l_type) != libc::F_UNLCK).then_some(lock.l_pid)
}

/// Takes over this process's stdin and stdout, and leaves `/dev/null` in their place.
pub fn take_stdio() -> io::Result<(File, File)> {
    let stdin = io::stdin().as_fd().try_clone_to_owned()?;
    let stdout = io::stdout().as_fd().try_clone_to_owned()?;
    let null = File::options().read(true).write(true).open("/dev/null")?;
    nix::unistd::dup2_stdin(&null)?;
    nix::unistd::dup2_stdout(&null)?;
    Ok((stdin.into(), stdout.into()))
}

/// Takes over this process's stderr, and leaves `/dev/null` in its place.
pub fn take_stderr() -> io::Result<OwnedFd> {
    let stderr = io::stderr().as_fd().try_clone_to_owned()?;
    nix::unistd::dup2_stderr(File::options().write(true).open("/dev/null")?)?;
    Ok(stderr)
}

#[cfg(test)]
mod tests {
    use super::*;
    use nix::fcntl::FdFlag;

    #[test]
    fn the_walk_for_old_kernels_marks_an_inherited_descriptor() {
        let file = File::open("/dev/null").unwrap();
        fcntl(&file, FcntlArg::F_SETFD(FdFlag::empty())).unwrap();
        close_listed_on_exec().unwrap();
        assert_eq!(fcntl(&file, FcntlArg::F_GETFD).unwrap(), libc::FD_CLOEXEC);
    }
}
