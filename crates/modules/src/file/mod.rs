//! `file`: files, folders and links.

pub(crate) mod functions;
pub(crate) mod states;

use brine_module_api::{InPillar, Module, function, state};

pub const MODULE: Module = Module {
    functions: &[
        function!("file.basename", functions::basename, "Returns what follows the last slash.")
            .in_pillar(InPillar::Always),
        function!(
            "file.contains_regex",
            functions::contains_regex,
            "Returns whether a line of the file matches, or `False` if there is no file."
        ),
        function!("file.dirname", functions::dirname, "Returns what comes before the last slash.")
            .in_pillar(InPillar::Always),
        function!(
            "file.directory_exists",
            functions::directory_exists,
            "Returns whether it is a folder."
        )
        .in_pillar(InPillar::Always),
        function!(
            "file.file_exists",
            functions::file_exists,
            "Returns whether it is a regular file."
        )
        .in_pillar(InPillar::Always),
        function!(
            "file.readdir",
            functions::readdir,
            "Returns the names in a folder, after `.` and `..`."
        )
        .in_pillar(InPillar::Always),
        function!("file.read", functions::read, "Returns a file's text, of up to 2 MiB.")
            .in_pillar(InPillar::Always),
        function!(
            "file.remove",
            functions::remove,
            "Deletes a file, a link, or a folder with all in it. Returns whether there was one."
        ),
        function!(
            "file.search",
            functions::search,
            "Returns whether a regular expression matches anywhere in a file."
        ),
        function!(
            "file.stats",
            functions::stats,
            "Returns a file's owner, mode, size, times and type."
        )
        .in_pillar(InPillar::Always),
        function!(
            "file.write",
            functions::write,
            "Replaces a file, whole or not at all. It keeps its owner and mode."
        ),
    ],
    states: &[
        state!("file.absent", states::Absent, Warned),
        state!("file.append", states::Append, Refused).unsupported(&["source_hashes"]),
        state!("file.blockreplace", states::BlockReplace, Refused).unsupported(&["source_hashes"]),
        state!("file.comment", states::Comment, Refused),
        state!("file.uncomment", states::Uncomment, Refused),
        state!("file.copy", states::Copy, Warned),
        state!("file.directory", states::Directory, Warned),
        state!("file.exists", states::Exists, Warned),
        state!("file.missing", states::Missing, Warned),
        state!("file.line", states::Line, Refused),
        state!("file.managed", states::Managed, Variables)
            .ignored(&["keep_source", "use_etag", "encoding_errors"])
            .unsupported(&[
                "attrs",
                "selinux",
                "encoding",
                "ignore_ordering",
                "ignore_whitespace",
                "ignore_comment_characters",
                "new_file_diff",
                "signature",
                "source_hash_sig",
                "signed_by_any",
                "signed_by_all",
                "keyring",
                "gnupghome",
                "sig_backend",
            ]),
        state!("file.recurse", states::Recurse, Variables)
            .ignored(&["keep_source", "sym_mode", "force_symlinks"])
            .unsupported(&["keep_symlinks", "merge", "mode"]),
        state!("file.rename", states::Rename, Warned),
        state!("file.replace", states::Replace, Refused)
            .ignored(&["bufsize"])
            .unsupported(&["encoding"]),
        state!("file.serialize", states::Serialize, Warned)
            .ignored(&["encoding_errors"])
            .unsupported(&["encoding", "deserializer_opts"]),
        state!("file.symlink", states::Symlink, Warned).ignored(&[
            "atomic",
            "follow_symlinks",
            "disallow_copy_and_unlink",
        ]),
        state!("file.touch", states::Touch, Refused),
    ],
};
