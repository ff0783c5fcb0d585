//! Config keys that change results or access in Salt, and that Brine does not support. They are
//! errors: to ignore one would run a different system than the config describes.

use brine_sls::yaml::{Kind, Node};

/// Groups of unsupported keys, each with what to do instead.
const UNSUPPORTED: &[(&[&str], &str)] = &[
    (
        &["external_auth"],
        "users of the HTTP API sign in with a token, from `brine token create`; remove the key",
    ),
    (
        &["publisher_acl_blacklist", "client_acl", "sudo_acl"],
        "root and the master's own user may do anything, and others what publisher_acl grants; remove the key",
    ),
    (&["peer", "peer_run"], "minions cannot submit jobs; remove the key"),
    (
        &[
            "open_mode",
            "autosign_file",
            "autoreject_file",
            "autosign_grains_dir",
            "autosign_grains",
        ],
        "enrol with `brine key token`, or set auto_accept; remove the key",
    ),
    (
        &["verify_master_pubkey_sign", "master_sign_pubkey", "ssl"],
        "links always use TLS, and a minion pins its master with master_finger; remove the key",
    ),
    (
        &["disable_modules", "whitelist_modules", "cmd_blacklist_glob", "cmd_whitelist_glob"],
        "a minion runs every function that its master asks for; remove the key",
    ),
    (
        &["extmod_whitelist", "extmod_blacklist", "renderer_whitelist", "renderer_blacklist"],
        "a minion runs all the Python of its environments, so keep the rest in another; remove the key",
    ),
    (&["sudo_user"], "pass runas= to the command; remove the key"),
    (
        &["providers"],
        "the host's os-release and its running init system choose them; remove the key",
    ),
    (&["include"], "put the other files in master.d/ or minion.d/, named *.conf"),
    (&["append_domain", "id_function"], "set `id`; remove the key"),
    (
        &["reactor", "engines", "beacons", "event_return", "return", "ext_job_cache"],
        "subscribe to events.sock with a program of your own; remove the key",
    ),
    (&["backup_mode"], "give each file.managed `backup: minion`; remove the key"),
    (
        &["gitfs_remotes", "s3.buckets", "svnfs_remotes", "hgfs_remotes"],
        "check the tree out under file_roots, from cron or CI; remove the key",
    ),
    (
        &["master_tops"],
        "write a top.sls, which is a template and can call a program; remove the key",
    ),
    (&["decrypt_pillar"], "begin each encrypted file with `#!yaml|gpg`; remove the key"),
    (
        &["jinja_env", "jinja_sls_env", "jinja_trim_blocks", "jinja_lstrip_blocks"],
        "trim with `{%-` and `-%}`; remove the key",
    ),
    (
        &[
            "ext_pillar_first",
            "pillar_includes_override_sls",
            "pillarenv_from_saltenv",
            "pillar_opts",
            "pillar_raise_on_missing",
            "env_order",
            "state_top_saltenv",
            "default_top",
            "state_aggregate",
            "disabled_requisites",
            "allow_undefined",
        ],
        "trees are compiled as with Salt's default for it; remove the key",
    ),
    (
        &["order_masters", "syndic_master"],
        "give the masters one `store`, and link every minion to any of them; remove the key",
    ),
    (
        &["rest_cherrypy", "rest_tornado", "rest_wsgi"],
        "the master serves salt-api's routes itself; write `http: {listen: HOST:PORT}` instead",
    ),
    (
        &["netapi_enable_clients"],
        "what a client may do goes by its token, from `brine token create`; remove the key",
    ),
];

/// Keys that are allowed only with Salt's default value, and the ways to write that default.
const ONLY_DEFAULT: &[(&str, &[&str])] = &[
    ("renderer", &["jinja|yaml", "yaml_jinja"]),
    ("autoload_dynamic_modules", &["True", "true"]),
    ("state_top", &["top.sls", "salt://top.sls"]),
    ("state_auto_order", &["True", "true"]),
    ("top_file_merging_strategy", &["merge"]),
];

/// If this key is unsupported and its value turns it on, returns what to do instead.
pub fn unsupported(role: &str, key: &str, value: &Node) -> Option<&'static str> {
    if (role, key) == ("minion", "user") && !value.is_null() && value.text() != Some("root") {
        return Some("a minion works as the user that starts it; remove the key");
    }
    let is_other = |(name, defaults): &(&str, &[&str])| {
        *name == key
            && value.text().is_some_and(|text| !value.is_null() && !defaults.contains(&text))
    };
    if ONLY_DEFAULT.iter().any(is_other) {
        return Some("trees are compiled as with Salt's default for it; remove the key");
    }
    let is_off = match &value.kind {
        Kind::List(items) => items.is_empty(),
        Kind::Map(entries) => entries.is_empty(),
        _ => {
            value.is_null() || value.to_json() == false || matches!(value.text(), Some("" | "None"))
        }
    };
    if role == "master" && !is_off && ["schedule", "failhard", "test"].contains(&key) {
        return Some("put it in the config of each minion; remove the key");
    }
    UNSUPPORTED.iter().find(|(keys, _)| !is_off && keys.contains(&key)).map(|(_, instead)| *instead)
}

/// Brine's closest equivalent of one of Salt's keys, to suggest in a warning.
pub fn renamed(key: &str) -> Option<&'static str> {
    match key {
        "ret_port" | "publish_port" => Some("port"),
        "environment" => Some("saltenv"),
        "keep_jobs" => Some("keep_jobs_seconds"),
        _ => None,
    }
}
