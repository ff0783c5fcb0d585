//! `file`: files, folders and links.

pub(crate) mod functions;
mod provider;
pub(crate) mod states;

use brine_module_api::lint::{InLint, Source, StateInputs};
use brine_module_api::{InPillar, Module, function, state};

pub const MODULE: Module = Module {
    functions: &[
        function!(
            "file.basename",
            functions::basename,
            "Returns the part of a path after its last slash."
        )
        .in_lint(InLint::Called)
        .in_pillar(InPillar::Always),
        function!(
            "file.contains_regex",
            functions::contains_regex,
            "Returns whether any line of a file matches a regular expression. A missing file gives `False`."
        ),
        function!(
            "file.dirname",
            functions::dirname,
            "Returns the part of a path before its last slash."
        )
        .in_lint(InLint::Called)
        .in_pillar(InPillar::Always),
        function!(
            "file.directory_exists",
            functions::directory_exists,
            "Returns whether a path is a folder, or a link to one."
        )
        .in_lint(InLint::FALSE)
        .in_pillar(InPillar::Always),
        function!(
            "file.file_exists",
            functions::file_exists,
            "Returns whether a path is a regular file, or a link to one."
        )
        .in_lint(InLint::FALSE)
        .in_pillar(InPillar::Always),
        function!(
            "file.readdir",
            functions::readdir,
            "Returns `.`, `..` and the sorted names of a folder's entries."
        )
        .in_lint(InLint::StandIn(r#"[".", ".."]"#))
        .in_pillar(InPillar::Always),
        function!(
            "file.read",
            functions::read,
            "Returns the text of a UTF-8 file that is under 2 MiB."
        )
        .in_pillar(InPillar::Always),
        function!(
            "file.remove",
            functions::remove,
            "Deletes a file, a link, or a folder with its contents. Returns whether the path existed."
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
        .in_lint(InLint::MAP)
        .in_pillar(InPillar::Always),
        function!(
            "file.write",
            functions::write,
            "Writes lines to a file, and replaces it atomically. An existing file keeps its owner and mode."
        ),
    ],
    states: &[
        state!("file.absent", states::Absent, Warned),
        state!("file.append", states::Append, Refused)
            .inputs(StateInputs { is_template_by_default: true, ..StateInputs::USUAL })
            .unsupported(&["source_hashes"]),
        state!("file.blockreplace", states::BlockReplace, Refused)
            .inputs(StateInputs { is_template_by_default: true, ..StateInputs::USUAL })
            .unsupported(&["source_hashes"]),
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
            .inputs(StateInputs { source: Source::Folder, ..StateInputs::USUAL })
            .ignored(&["keep_source", "sym_mode", "force_symlinks"])
            .unsupported(&["keep_symlinks", "merge", "mode"]),
        state!("file.rename", states::Rename, Warned),
        state!("file.replace", states::Replace, Refused)
            .ignored(&["bufsize"])
            .unsupported(&["encoding"]),
        state!("file.serialize", states::Serialize, Warned)
            .ignored(&["encoding_errors"])
            .unsupported(&["encoding", "deserializer_opts"])
            .lacks(states::Serialize::lacks),
        state!("file.symlink", states::Symlink, Warned).ignored(&[
            "atomic",
            "follow_symlinks",
            "disallow_copy_and_unlink",
        ]),
        state!("file.touch", states::Touch, Refused),
    ],
};

#[cfg(test)]
mod tests;
