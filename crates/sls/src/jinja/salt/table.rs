//! The functions that the template engine has itself, and so templates have with any host.
//!
//! They take Jinja's own values, and not JSON: `defaults.merge` changes its argument in place, and
//! a large tree calls `pillar.get` thousands of times. Any other function belongs in a module.

use std::net::IpAddr;

use base64::Engine as _;
use brine_messages::v1::target::Kind;
use ipnet::IpNet;
use minijinja::Value;

use super::{Salt, lookups, merging, rendering};
use crate::jinja::filters::salt::hash;
use crate::jinja::python::arguments::bind;
use crate::jinja::python::{repr, values};
use crate::jinja::{Result, invalid};
use crate::sls_names;

/// A function that needs only the minion's facts and the tree's files.
pub struct TemplateFunction {
    pub name: &'static str,
    /// The arguments and their defaults, as Python writes them.
    pub signature: &'static str,
    /// What the function returns, for `brine doc` and the reference page.
    pub summary: &'static str,
    pub(super) call: fn(&Salt, &[Value]) -> Result<Value>,
}

/// Finds one of [`TEMPLATE_FUNCTIONS`] by its name.
pub fn template_function(name: &str) -> Option<&'static TemplateFunction> {
    TEMPLATE_FUNCTIONS.iter().find(|function| function.name == name)
}

pub static TEMPLATE_FUNCTIONS: &[TemplateFunction] = &[
    TemplateFunction {
        name: "config.get",
        signature: "key, default='', delimiter=':', merge=None, omit_opts=False, omit_pillar=False, omit_master=False, omit_grains=False",
        summary: "Returns a value of the config, the grains or the pillar, whichever has the key first.",
        call: lookups::config,
    },
    TemplateFunction {
        name: "config.option",
        signature: "value, default=''",
        summary: "Returns a top-level key of the config, the grains or the pillar, whichever has it first.",
        call: lookups::option,
    },
    TemplateFunction {
        name: "cp.get_file_str",
        signature: "path, saltenv",
        summary: "Returns the text of a `salt://` file, or `False` if there is no such file.",
        call: rendering::file_text,
    },
    TemplateFunction {
        name: "cp.list_states",
        signature: "saltenv='base'",
        summary: "Returns the names of an environment's SLS files.",
        call: |salt, args| {
            let paths = salt
                .context
                .host
                .list(bind(args, ["saltenv"])?[0].text_or("base")?)
                .map_err(invalid)?;
            Ok(values::list(sls_names::names_of(&paths).into_iter().map(Value::from)))
        },
    },
    TemplateFunction {
        name: "defaults.deepcopy",
        signature: "source",
        summary: "Returns a copy of a map or a list, and of all that it holds.",
        call: |_, args| values::copy(bind(args, ["source"])?[0].required()?),
    },
    TemplateFunction {
        name: "defaults.get",
        signature: "key, default=''",
        summary: "Returns a value from a formula's `defaults.json` or `defaults.yaml`. The key is `FORMULA:KEY`.",
        call: rendering::defaults,
    },
    TemplateFunction {
        name: "defaults.merge",
        signature: "dest, src, merge_lists=False, in_place=True, convert_none=True",
        summary: "Merges the map `src` into `dest`, and returns the result.",
        call: |_, args| merging::defaults_merge(args),
    },
    TemplateFunction {
        name: "defaults.update",
        signature: "dest, defaults, merge_lists=True, in_place=True, convert_none=True",
        summary: "Merges each value of the map `dest` over a copy of `defaults`, and returns the result.",
        call: |_, args| merging::defaults_update(args),
    },
    TemplateFunction {
        name: "file.join",
        signature: "*parts",
        summary: "Joins the parts of a path.",
        call: |_, args| {
            let parts = args.iter().map(repr::text).collect::<Result<std::path::PathBuf>>()?;
            Ok(parts.to_string_lossy().as_ref().into())
        },
    },
    TemplateFunction {
        name: "grains.filter_by",
        signature: "lookup_dict, grain='os_family', merge=None, default='default', base=None",
        summary: "Returns the entry of `lookup_dict` whose key matches a grain.",
        call: |salt, args| lookups::filter_by(&salt.context.grains, "grain", args),
    },
    TemplateFunction {
        name: "grains.get",
        signature: "key, default='', delimiter=':'",
        summary: "Returns a grain.",
        call: lookups::grain,
    },
    TemplateFunction {
        name: "grains.has_value",
        signature: "key",
        summary: "Returns whether the minion has a grain.",
        call: |salt, args| {
            let found =
                values::traverse(&salt.context.grains, bind(args, ["key"])?[0].required()?, ":")?;
            Ok(found.is_some().into())
        },
    },
    TemplateFunction {
        name: "grains.item",
        signature: "*keys",
        summary: "Returns a map of the named grains.",
        call: |salt, args| lookups::item(&salt.context.grains, args),
    },
    TemplateFunction {
        name: "grains.items",
        signature: "",
        summary: "Returns all the grains.",
        call: |salt, _| Ok(salt.context.grains.clone()),
    },
    TemplateFunction {
        name: "hashutil.base64_b64encode",
        signature: "instr",
        summary: "Returns a text in Base64.",
        call: |_, args| {
            Ok(base64::prelude::BASE64_STANDARD.encode(bind(args, ["instr"])?[0].text()?).into())
        },
    },
    TemplateFunction {
        name: "hashutil.digest",
        signature: "instr, checksum='md5'",
        summary: "Returns a text's digest, in hex.",
        call: |_, args| {
            let [text, checksum] = bind(args, ["instr", "checksum"])?;
            hash(checksum.text_or("md5")?, text.text()?.as_bytes())
        },
    },
    TemplateFunction {
        name: "hashutil.md5_digest",
        signature: "instr",
        summary: "Returns a text's MD5 digest, in hex.",
        call: |_, args| digest("md5", args),
    },
    TemplateFunction {
        name: "hashutil.sha256_digest",
        signature: "instr",
        summary: "Returns a text's SHA-256 digest, in hex.",
        call: |_, args| digest("sha256", args),
    },
    TemplateFunction {
        name: "hashutil.sha512_digest",
        signature: "instr",
        summary: "Returns a text's SHA-512 digest, in hex.",
        call: |_, args| digest("sha512", args),
    },
    TemplateFunction {
        name: "log.critical",
        signature: "message",
        summary: "Logs a message at the level `critical`.",
        call: |salt, args| salt.log("critical", args),
    },
    TemplateFunction {
        name: "log.debug",
        signature: "message",
        summary: "Logs a message at the level `debug`.",
        call: |salt, args| salt.log("debug", args),
    },
    TemplateFunction {
        name: "log.error",
        signature: "message",
        summary: "Logs a message at the level `error`.",
        call: |salt, args| salt.log("error", args),
    },
    TemplateFunction {
        name: "log.exception",
        signature: "message",
        summary: "Logs a message at the level `error`.",
        call: |salt, args| salt.log("error", args),
    },
    TemplateFunction {
        name: "log.info",
        signature: "message",
        summary: "Logs a message at the level `info`.",
        call: |salt, args| salt.log("info", args),
    },
    TemplateFunction {
        name: "log.warning",
        signature: "message",
        summary: "Logs a message at the level `warning`.",
        call: |salt, args| salt.log("warning", args),
    },
    TemplateFunction {
        name: "match.compound",
        signature: "tgt, minion_id=None",
        summary: "Returns whether the minion matches a compound target.",
        call: |salt, args| lookups::matches(salt, Kind::Compound, args),
    },
    TemplateFunction {
        name: "match.filter_by",
        signature: "lookup, tgt_type='compound', minion_id=None, merge=None, merge_lists=False, default='default'",
        summary: "Returns the first entry of `lookup` whose key is a target that matches the minion.",
        call: lookups::filter_by_target,
    },
    TemplateFunction {
        name: "match.glob",
        signature: "tgt, minion_id=None",
        summary: "Returns whether the minion's id matches a glob.",
        call: |salt, args| lookups::matches(salt, Kind::Glob, args),
    },
    TemplateFunction {
        name: "match.grain",
        signature: "tgt, delimiter=':'",
        summary: "Returns whether a grain matches `KEY:GLOB`.",
        call: |salt, args| lookups::matches(salt, Kind::Grain, args),
    },
    TemplateFunction {
        name: "match.grain_pcre",
        signature: "tgt, delimiter=':'",
        summary: "Returns whether a grain matches `KEY:REGEX`.",
        call: |salt, args| lookups::matches(salt, Kind::GrainPcre, args),
    },
    TemplateFunction {
        name: "match.ipcidr",
        signature: "tgt",
        summary: "Returns whether the minion has this address, or one in this subnet.",
        call: |salt, args| lookups::matches(salt, Kind::Ipcidr, args),
    },
    TemplateFunction {
        name: "match.list",
        signature: "tgt, minion_id=None",
        summary: "Returns whether the minion's id is in a list.",
        call: |salt, args| lookups::matches(salt, Kind::List, args),
    },
    TemplateFunction {
        name: "match.pcre",
        signature: "tgt, minion_id=None",
        summary: "Returns whether the minion's id matches a regular expression.",
        call: |salt, args| lookups::matches(salt, Kind::Pcre, args),
    },
    TemplateFunction {
        name: "match.pillar",
        signature: "tgt, delimiter=':'",
        summary: "Returns whether a value of the pillar matches `KEY:GLOB`.",
        call: |salt, args| lookups::matches(salt, Kind::Pillar, args),
    },
    TemplateFunction {
        name: "match.pillar_pcre",
        signature: "tgt, delimiter=':'",
        summary: "Returns whether a value of the pillar matches `KEY:REGEX`.",
        call: |salt, args| lookups::matches(salt, Kind::PillarPcre, args),
    },
    TemplateFunction {
        name: "network.calc_net",
        signature: "ip_addr, netmask=None",
        summary: "Returns the subnet of an address, such as `10.1.0.0/16`.",
        call: |_, args| {
            let [address, mask] = bind(args, ["ip_addr", "netmask"])?;
            let text = mask
                .some()
                .map_or(address.text()?.into(), |mask| format!("{}/{mask}", address.or("")));
            Ok(subnet(&text)?.trunc().to_string().into())
        },
    },
    TemplateFunction {
        name: "network.ip_in_subnet",
        signature: "ip_addr, cidr",
        summary: "Returns whether an address is in a subnet.",
        call: |_, args| {
            let [address, cidr] = bind(args, ["ip_addr", "cidr"])?;
            Ok(subnet(cidr.text()?)?.contains(&subnet(address.text()?)?).into())
        },
    },
    TemplateFunction {
        name: "pillar.fetch",
        signature: "key, default='', merge=False, merge_nested_lists=None, delimiter=':'",
        summary: "Returns a value of the pillar, as `pillar.get` does.",
        call: lookups::pillar,
    },
    TemplateFunction {
        name: "pillar.filter_by",
        signature: "lookup_dict, pillar, merge=None, default='default', base=None",
        summary: "Returns the entry of `lookup_dict` whose key matches a value of the pillar.",
        call: |salt, args| lookups::filter_by(&salt.context.pillar, "pillar", args),
    },
    TemplateFunction {
        name: "pillar.get",
        signature: "key, default='', merge=False, merge_nested_lists=None, delimiter=':'",
        summary: "Returns a value of the pillar.",
        call: lookups::pillar,
    },
    TemplateFunction {
        name: "pillar.item",
        signature: "*keys",
        summary: "Returns a map of the named values of the pillar.",
        call: |salt, args| lookups::item(&salt.context.pillar, args),
    },
    TemplateFunction {
        name: "pillar.items",
        signature: "*keys",
        summary: "Returns the whole pillar, or the named values.",
        call: lookups::all_pillar,
    },
    TemplateFunction {
        name: "pillar.keys",
        signature: "key, delimiter=':'",
        summary: "Returns the keys of a map in the pillar.",
        call: lookups::pillar_keys,
    },
    TemplateFunction {
        name: "pillar.ls",
        signature: "",
        summary: "Returns the pillar's top-level keys.",
        call: |salt, _| values::items(&salt.context.pillar).map(values::list),
    },
    TemplateFunction {
        name: "pillar.raw",
        signature: "key=None",
        summary: "Returns the whole pillar, or the value of one top-level key.",
        call: |salt, args| match bind(args, ["key", "unmask"])?[0].some() {
            Some(key) => Ok(values::Dict::of(&salt.context.pillar)?
                .get(key)
                .unwrap_or_else(|| values::dict([]))),
            None => Ok(salt.context.pillar.clone()),
        },
    },
    TemplateFunction {
        name: "slsutil.boolstr",
        signature: "value, true='true', false='false'",
        summary: "Returns one of two texts, as `value` is true or false.",
        call: |_, args| {
            let [value, yes, no] = bind(args, ["value", "true", "false"])?;
            Ok(if value.flag(false) { yes.or("true") } else { no.or("false") })
        },
    },
    TemplateFunction {
        name: "slsutil.deserialize",
        signature: "serializer, stream_or_string",
        summary: "Parses text as `yaml` or `json`.",
        call: |_, args| rendering::deserialize(args),
    },
    TemplateFunction {
        name: "slsutil.dir_exists",
        signature: "path, saltenv='base'",
        summary: "Returns whether the tree has this folder.",
        call: |salt, args| rendering::exists(salt, args, true),
    },
    TemplateFunction {
        name: "slsutil.file_exists",
        signature: "path, saltenv='base'",
        summary: "Returns whether the tree has this file.",
        call: |salt, args| rendering::exists(salt, args, false),
    },
    TemplateFunction {
        name: "slsutil.merge",
        signature: "obj_a, obj_b, strategy='smart', renderer='yaml', merge_lists=False",
        summary: "Returns `obj_b` merged over `obj_a`.",
        call: |_, args| merging::slsutil_merge(args),
    },
    TemplateFunction {
        name: "slsutil.merge_all",
        signature: "lst, strategy='smart', renderer='yaml', merge_lists=False",
        summary: "Returns the merge of a list of maps, in which later ones win.",
        call: |_, args| merging::merge_all(args),
    },
    TemplateFunction {
        name: "slsutil.renderer",
        signature: "path=None, string=None, default_renderer='jinja|yaml', saltenv='base', **variables",
        summary: "Renders a `salt://` file or a text, and returns the result.",
        call: rendering::render,
    },
    TemplateFunction {
        name: "slsutil.serialize",
        signature: "serializer, obj, default_flow_style=None, allow_unicode=None, indent=None, sort_keys=None",
        summary: "Returns data as `yaml` or `json` text.",
        call: |_, args| rendering::serialize(args),
    },
    TemplateFunction {
        name: "slsutil.update",
        signature: "dest, upd, recursive_update=True, merge_lists=False",
        summary: "Merges the map `upd` into `dest`, and returns `dest`.",
        call: |_, args| merging::slsutil_update(args),
    },
];

/// Parses an address, alone or with a prefix length or a mask.
fn subnet(text: &str) -> Result<IpNet> {
    let masked = || {
        let (address, mask) = text.split_once('/')?;
        IpNet::with_netmask(address.parse().ok()?, mask.parse().ok()?).ok()
    };
    let found =
        text.parse().ok().or_else(|| text.parse::<IpAddr>().ok().map(IpNet::from)).or_else(masked);
    found.ok_or_else(|| invalid(format!("{text:.80} is not an address or a subnet")))
}

fn digest(name: &str, args: &[Value]) -> Result<Value> {
    hash(name, bind(args, ["instr"])?[0].text()?.as_bytes())
}
