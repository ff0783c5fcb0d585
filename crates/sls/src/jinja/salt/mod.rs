//! The variable `salt` of templates. Functions that need only the facts and the tree's files are
//! implemented here. All others are passed to the host.

mod lookups;
mod merging;
mod rendering;

use std::fmt;
use std::net::IpAddr;
use std::sync::{Arc, Mutex};

use base64::Engine as _;
use brine_messages::v1::target::Kind;
use ipnet::IpNet;
use minijinja::value::{Enumerator, Object, ObjectRepr};
use minijinja::{State, Value};

use super::context::TreeContext;
use super::filters::salt::hash;
use super::python::arguments::{bind, split};
use super::python::{repr, values};
use super::{Result, invalid, lock, wrap};
use crate::{Error, data, sls_names};

type Function = fn(&Salt, &[Value]) -> Result<Value>;

const FUNCTIONS: &[(&str, Function)] = &[
    ("config.get", lookups::config),
    ("config.option", lookups::option),
    ("cp.get_file_str", rendering::file_text),
    ("cp.list_states", |salt, args| {
        let paths = salt
            .context
            .host
            .list(bind(args, ["saltenv"])?[0].text_or("base")?)
            .map_err(invalid)?;
        Ok(values::list(sls_names::names_of(&paths).into_iter().map(Value::from)))
    }),
    ("defaults.deepcopy", |_, args| values::copy(bind(args, ["source"])?[0].required()?)),
    ("defaults.get", rendering::defaults),
    ("defaults.merge", |_, args| merging::defaults_merge(args)),
    ("defaults.update", |_, args| merging::defaults_update(args)),
    ("file.join", |_, args| {
        let parts = args.iter().map(repr::text).collect::<Result<std::path::PathBuf>>()?;
        Ok(parts.to_string_lossy().as_ref().into())
    }),
    ("grains.filter_by", |salt, args| lookups::filter_by(&salt.context.grains, "grain", args)),
    ("grains.get", lookups::grain),
    ("grains.has_value", |salt, args| {
        let found =
            values::traverse(&salt.context.grains, bind(args, ["key"])?[0].required()?, ":")?;
        Ok(found.is_some().into())
    }),
    ("grains.item", |salt, args| lookups::item(&salt.context.grains, args)),
    ("grains.items", |salt, _| Ok(salt.context.grains.clone())),
    ("hashutil.base64_b64encode", |_, args| {
        Ok(base64::prelude::BASE64_STANDARD.encode(bind(args, ["instr"])?[0].text()?).into())
    }),
    ("hashutil.digest", |_, args| {
        let [text, checksum] = bind(args, ["instr", "checksum"])?;
        hash(checksum.text_or("md5")?, text.text()?.as_bytes())
    }),
    ("hashutil.md5_digest", |_, args| digest("md5", args)),
    ("hashutil.sha256_digest", |_, args| digest("sha256", args)),
    ("hashutil.sha512_digest", |_, args| digest("sha512", args)),
    ("log.critical", |salt, args| salt.log("critical", args)),
    ("log.debug", |salt, args| salt.log("debug", args)),
    ("log.error", |salt, args| salt.log("error", args)),
    ("log.exception", |salt, args| salt.log("error", args)),
    ("log.info", |salt, args| salt.log("info", args)),
    ("log.warning", |salt, args| salt.log("warning", args)),
    ("match.compound", |salt, args| lookups::matches(salt, Kind::Compound, args)),
    ("match.filter_by", lookups::filter_by_target),
    ("match.glob", |salt, args| lookups::matches(salt, Kind::Glob, args)),
    ("match.grain", |salt, args| lookups::matches(salt, Kind::Grain, args)),
    ("match.grain_pcre", |salt, args| lookups::matches(salt, Kind::GrainPcre, args)),
    ("match.ipcidr", |salt, args| lookups::matches(salt, Kind::Ipcidr, args)),
    ("match.list", |salt, args| lookups::matches(salt, Kind::List, args)),
    ("match.pcre", |salt, args| lookups::matches(salt, Kind::Pcre, args)),
    ("match.pillar", |salt, args| lookups::matches(salt, Kind::Pillar, args)),
    ("match.pillar_pcre", |salt, args| lookups::matches(salt, Kind::PillarPcre, args)),
    ("network.calc_net", |_, args| {
        let [address, mask] = bind(args, ["ip_addr", "netmask"])?;
        let text =
            mask.some().map_or(address.text()?.into(), |mask| format!("{}/{mask}", address.or("")));
        Ok(subnet(&text)?.trunc().to_string().into())
    }),
    ("network.ip_in_subnet", |_, args| {
        let [address, cidr] = bind(args, ["ip_addr", "cidr"])?;
        Ok(subnet(cidr.text()?)?.contains(&subnet(address.text()?)?).into())
    }),
    ("pillar.fetch", lookups::pillar),
    ("pillar.filter_by", |salt, args| lookups::filter_by(&salt.context.pillar, "pillar", args)),
    ("pillar.get", lookups::pillar),
    ("pillar.item", |salt, args| lookups::item(&salt.context.pillar, args)),
    ("pillar.items", lookups::all_pillar),
    ("pillar.keys", lookups::pillar_keys),
    ("pillar.ls", |salt, _| values::items(&salt.context.pillar).map(values::list)),
    ("pillar.raw", |salt, args| match bind(args, ["key", "unmask"])?[0].some() {
        Some(key) => {
            Ok(values::Dict::of(&salt.context.pillar)?.get(key).unwrap_or_else(|| values::dict([])))
        }
        None => Ok(salt.context.pillar.clone()),
    }),
    ("slsutil.boolstr", |_, args| {
        let [value, yes, no] = bind(args, ["value", "true", "false"])?;
        Ok(if value.flag(false) { yes.or("true") } else { no.or("false") })
    }),
    ("slsutil.deserialize", |_, args| rendering::deserialize(args)),
    ("slsutil.dir_exists", |salt, args| rendering::exists(salt, args, true)),
    ("slsutil.file_exists", |salt, args| rendering::exists(salt, args, false)),
    ("slsutil.merge", |_, args| merging::slsutil_merge(args)),
    ("slsutil.merge_all", |_, args| merging::merge_all(args)),
    ("slsutil.renderer", rendering::render),
    ("slsutil.serialize", |_, args| rendering::serialize(args)),
    ("slsutil.update", |_, args| merging::slsutil_update(args)),
];

/// The names of the functions that templates have with any host.
pub fn template_functions() -> impl Iterator<Item = &'static str> {
    FUNCTIONS.iter().map(|(name, _)| *name)
}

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

/// The object behind `salt['a.b'](…)` and `salt.a.b(…)`.
pub struct Salt {
    pub context: Arc<TreeContext>,
    saltenv: String,
    /// Why the last function that was looked up is missing. The lookup itself must give an
    /// undefined value, so that `'a.b' in salt` works. If the template then calls that value, this
    /// is the error.
    refusal: Mutex<Option<Error>>,
}

impl Salt {
    pub fn new(context: Arc<TreeContext>, saltenv: &str) -> Self {
        Self { context, saltenv: saltenv.into(), refusal: Mutex::default() }
    }

    pub fn last_refusal(&self) -> Option<Error> {
        lock(&self.refusal).take()
    }

    fn find(&self, name: &str) -> Result<(), Error> {
        if is_template_function(name) {
            return Ok(());
        }
        let refuse = |advice| Error::new(format!("there is no function `{name}`")).hint(advice);
        self.context.host.find_function(name).map_err(refuse)
    }

    pub fn invoke(&self, name: &str, args: &[Value]) -> Result<Value> {
        if let Some((_, function)) = FUNCTIONS.iter().find(|(known, _)| *known == name) {
            return function(self, args).map_err(|error| match error.detail() {
                Some(detail) if !detail.is_empty() => invalid(format!("{name}: {detail}")),
                _ => error,
            });
        }
        self.find(name).map_err(wrap)?;
        let (positional, named) = split(args)?;
        let json = |value: &Value| values::to_json(value).map(data::untyped);
        let keywords = named.iter().map(|(name, value)| Ok((name.clone(), json(value)?)));
        let result = self.context.host.call(
            name,
            positional.iter().map(json).collect::<Result<_>>()?,
            keywords.collect::<Result<_>>()?,
        );
        result
            .map(|value| values::from_json(&value))
            .map_err(|reason| invalid(format!("{name}: {reason}")))
    }

    fn log(&self, level: &str, args: &[Value]) -> Result<Value> {
        self.context.host.log(level, &repr::text(bind(args, ["message"])?[0].required()?)?);
        Ok(true.into())
    }
}

impl fmt::Debug for Salt {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        out.write_str("salt")
    }
}

impl Object for Salt {
    fn get_value(self: &Arc<Self>, key: &Value) -> Option<Value> {
        let name = key.as_str()?;
        if name.contains('.') {
            self.find(name).map_err(|refusal| *lock(&self.refusal) = Some(refusal)).ok()?;
        }
        Some(Value::from_object(Part { salt: self.clone(), name: name.into() }))
    }

    fn enumerate(self: &Arc<Self>) -> Enumerator {
        Enumerator::NonEnumerable
    }
}

/// A module such as `salt.cmd`, or a function such as `salt.cmd.run`.
#[derive(Debug)]
struct Part {
    salt: Arc<Salt>,
    name: String,
}

impl Object for Part {
    fn repr(self: &Arc<Self>) -> ObjectRepr {
        ObjectRepr::Plain
    }

    fn get_value(self: &Arc<Self>, key: &Value) -> Option<Value> {
        self.salt.get_value(&format!("{}.{key}", self.name).into())
    }

    fn call(self: &Arc<Self>, _: &mut State, args: &[Value]) -> Result<Value> {
        self.salt.invoke(&self.name, args)
    }

    fn call_method(self: &Arc<Self>, _: &mut State, method: &str, args: &[Value]) -> Result<Value> {
        self.salt.invoke(&format!("{}.{method}", self.name), args)
    }
}

/// Whether this is one of the [`template_functions`].
pub fn is_template_function(name: &str) -> bool {
    template_functions().any(|known| known == name)
}
