//! For lint: Salt's grains that Brine lacks or gives a different value, and where a tree uses them.

const NO_PYTHON: &str = "it describes an installation of Salt, which Brine does not need";
const SET_IT_YOURSELF: &str =
    "set it in the minion's `grains`, or print it from a program in _grains/";

/// Each grain, with advice on what to do instead. `a:b` is the key `b` inside the grain `a`.
const LACKING: &[(&str, &str)] = &[
    ("append_domain", SET_IT_YOURSELF),
    ("ca_truststore", "Brine always uses the host's certificates"),
    ("fqdns", "it is always empty, as Brine makes no reverse lookups: use `fqdn`"),
    ("gpus", SET_IT_YOURSELF),
    ("locale_info", SET_IT_YOURSELF),
    ("lvm", SET_IT_YOURSELF),
    ("num_gpus", SET_IT_YOURSELF),
    ("package", "it tells how Salt was installed"),
    (
        "pythonexecutable",
        "it is the host's `python3`, which lacks Salt's packages and may be absent",
    ),
    ("pythonpath", NO_PYTHON),
    ("pythonversion", "it always says 3.11.0"),
    ("saltpath", NO_PYTHON),
    ("systemd:features", SET_IT_YOURSELF),
    ("virtual_hv_features", SET_IT_YOURSELF),
    ("virtual_hv_features_list", SET_IT_YOURSELF),
    ("virtual_hv_version", SET_IT_YOURSELF),
    ("virtual_hv_version_info", SET_IT_YOURSELF),
    ("zmqversion", "Brine does not use libzmq"),
];
/// Words that come directly before a grain's name, as in `grains.lvm`, `grain='lvm'` and `G@lvm:*`.
const BEFORE_A_GRAIN: [&str; 5] = ["grains", "grain", "contents_grains", "G", "P"];
/// Functions of `grains` and `config` that take a grain's name.
const LOOKUPS: [&str; 6] = ["get", "fetch", "item", "has_value", "equals", "option"];

/// A line that uses one of these grains.
#[derive(Debug, PartialEq)]
pub struct Use {
    pub line: usize,
    pub grain: &'static str,
    pub advice: &'static str,
}

/// Finds the uses of these grains in a file. It searches the text, so it also finds uses in
/// branches and files that lint does not render.
pub fn uses(path: &str, text: &str) -> Vec<Use> {
    let is_top_file = path.rsplit('/').next() == Some("top.sls");
    let mut found = Vec::new();
    for (line, text) in (1..).zip(text.lines()) {
        let words = text.split(|c: char| !c.is_alphanumeric() && c != '_');
        let words: Vec<&str> = words.filter(|word| !word.is_empty()).collect();
        for at in 0..words.len() {
            let may_be_grain = match words[..at] {
                [.., "grains" | "config", function] if LOOKUPS.contains(&function) => true,
                [.., last] => BEFORE_A_GRAIN.contains(&last),
                // A target such as `'num_gpus:1':`, with `match: grain` under it.
                [] => is_top_file && text.matches(':').count() > 1,
            };
            let is_named = |grain: &str| {
                let mut rest = words[at..].iter().filter(|word| **word != "get");
                may_be_grain
                    && words[at] != "get"
                    && grain.split(':').all(|key| rest.next() == Some(&key))
            };
            let named = LACKING.iter().filter(|(grain, _)| is_named(grain));
            found.extend(named.map(|&(grain, advice)| Use { line, grain, advice }));
        }
    }
    found
}

#[cfg(test)]
mod tests {
    use super::*;

    fn named(path: &str, text: &str) -> Vec<&'static str> {
        uses(path, text).into_iter().map(|found| found.grain).collect()
    }

    #[test]
    fn every_way_to_read_a_grain_is_found() {
        for text in [
            "{{ grains.lvm.vg0 }}",
            "{{ grains['lvm'] }}",
            "{{ grains.get('lvm', {}) }}",
            "{{ salt['grains.get']('lvm:vg0') }}",
            "{{ salt.config.get(\"lvm\") }}",
            "{{ salt.grains.filter_by(map, grain='lvm') }}",
            "    - contents_grains: lvm",
            "  'web* and G@lvm:vg0:root':",
            "  'lvm:vg0:root':",
        ] {
            assert_eq!(named("top.sls", text), ["lvm"], "{text}");
        }
        assert_eq!(named("a.sls", "{{ grains.systemd.get('features') }}"), ["systemd:features"]);
    }

    #[test]
    fn the_same_words_elsewhere_are_no_use() {
        let text = "lvm:\n  - lvm\n{{ pillar.get('package') }} {{ grains.systemd.version }} {{ grains.os }}";
        assert_eq!(named("top.sls", text), [""; 0]);
    }
}
