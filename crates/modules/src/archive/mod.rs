//! `archive`: tar and zip files, unpacked in place.

mod provider;
pub(crate) mod states;

use brine_module_api::{Module, state};

pub const MODULE: Module = Module {
    functions: &[],
    states: &[state!("archive.extracted", states::Extracted, Warned)
        .ignored(&[
            "archive_format",
            "keep_source",
            "list_options",
            "trim_output",
            "use_cmd_unzip",
            "extract_perms",
            "skip_files_list_verify",
            "use_etag",
        ])
        .lacks(states::lacks)
        .unsupported(&[
            "password",
            "signature",
            "source_hash_sig",
            "signed_by_any",
            "signed_by_all",
            "keyring",
            "gnupghome",
            "sig_backend",
        ])],
};

#[cfg(test)]
mod tests;
