//! `pkg`: packages, with apt, dnf or yum.

mod arguments;
pub(crate) mod cache;
mod changes;
mod functions;
pub(crate) mod provider;
mod states;

use brine_module_api::lint::InLint;
use brine_module_api::{Module, function, state};

pub const MODULE: Module = Module {
    functions: &[
        function!(
            "pkg.hold",
            functions::hold,
            "Holds installed packages at their versions. Returns `name`, `changes`, `result` and `comment` for each package."
        ),
        function!(
            "pkg.unhold",
            functions::unhold,
            "Releases held packages. Returns `name`, `changes`, `result` and `comment` for each package."
        ),
        function!(
            "pkg.install",
            functions::install,
            "Installs packages, or upgrades them if they are installed. Returns `old` and `new` for each package that changed."
        ),
        function!(
            "pkg.latest_version",
            functions::latest_version,
            "Returns the version that `pkg.install` would bring, or empty text if there is no newer one. For several names, it returns a map by name."
        ),
        function!(
            "pkg.list_pkgs",
            functions::list_pkgs,
            "Returns the version of each installed package."
        )
        .in_lint(InLint::MAP),
        function!(
            "pkg.list_upgrades",
            functions::list_upgrades,
            "Returns the new version of each package that can be upgraded."
        ),
        function!(
            "pkg.refresh_db",
            functions::refresh_db,
            "Fetches the package lists. With apt it returns, for each source, `True` (fetched), `None` (unchanged) or `False`. With dnf it returns `True` if there are upgrades, or else `None`."
        ),
        function!(
            "pkg.remove",
            functions::remove,
            "Removes packages. Returns `old` and `new` for each package that changed."
        ),
        function!(
            "pkg.purge",
            functions::purge,
            "Removes packages with their config files. With apt the changes are under `installed`, and under `removed` for packages that had only config files."
        ),
        function!(
            "pkg.upgrade",
            functions::upgrade,
            "Upgrades every package, or the named ones. Returns `old` and `new` for each package that changed."
        ),
        function!(
            "pkg.version",
            functions::version,
            "Returns a package's installed version, or empty text if it is not installed. For several names or a glob, it returns a map by name."
        ),
        function!(
            "pkg.version_cmp",
            functions::version_cmp,
            "Compares two versions as the host's package manager does. Returns -1 if the first is older, 0 if they are equal, and 1 if the first is newer."
        )
        .in_lint(InLint::StandIn("0")),
    ],
    states: &[
        state!("pkg.installed", states::Installed, Warned)
            .ignored(&["normalize", "skip_suggestions", "resolve_capabilities", "ignore_epoch"])
            .unsupported(&[
                "debconf",
                "pkg_verify",
                "downloadonly",
                "only_upgrade",
                "setopt",
                "disableexcludes",
            ]),
        state!("pkg.latest", states::Latest, Warned)
            .ignored(&["watch_flags", "resolve_capabilities"])
            .unsupported(&["debconf", "hold", "setopt", "disableexcludes"]),
        state!("pkg.removed", states::Removed, Warned).ignored(&["normalize", "ignore_epoch"]),
        state!("pkg.purged", states::Purged, Warned).ignored(&["normalize", "ignore_epoch"]),
        state!("pkg.uptodate", states::UpToDate, Warned)
            .ignored(&["resolve_capabilities"])
            .unsupported(&["exclude", "setopt"]),
    ],
};
