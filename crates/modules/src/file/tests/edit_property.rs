//! For random line endings, byte order marks and bytes, an edit changes only what it was asked to,
//! and a second run changes nothing.

use std::fs;
use std::os::unix::fs::MetadataExt;

use fastrand::Rng;

use crate::sandbox::{Answer, Sandbox, TestMinion};

const SEED: u64 = 1;
const FILES_PER_EDIT: usize = 16;
const KEY: &str =
    "ssh-ed25519 AAAAC3NzaC1lZDI1NTE5AAAAIAEBAQEBAQEBAQEBAQEBAQEBAQEBAQEBAQEBAQEBAQEB";
/// What other lines are made of: stray bytes, a cut sequence, a second mark, characters that some
/// take for line breaks, and the private characters that stand for stray bytes inside Brine.
const NOISE: [&[u8]; 12] = [
    b"x",
    b" ",
    b"\t",
    b"\x0c",
    b"\xe9",
    b"\xff",
    b"\xe2\x82",
    "é".as_bytes(),
    "\u{85}".as_bytes(),
    "\u{2028}".as_bytes(),
    "\u{feff}".as_bytes(),
    "\u{10ffe9}".as_bytes(),
];

/// Where the lines that an edit is about stand among the others.
#[derive(Clone, Copy, PartialEq)]
enum Place {
    Start,
    Anywhere,
    End,
}

/// A state, and the lines that it is about, as in a diff: ` ` stays, `-` goes, `+` is added, and
/// `old=>new` is changed.
const EDITS: [(&str, Place, &[&str]); 27] = [
    ("file.replace: [pattern: '^a=.*$', repl: a=5", Place::Anywhere, &["a=1=>a=5"]),
    (r"file.replace: [pattern: '^(a)=[^#\n]*', repl: '\1=5'", Place::Anywhere, &["a=1=>a=5"]),
    (r"file.replace: [pattern: '^a\nb$', repl: 'c\nd'", Place::Anywhere, &["a=>c", "b=>d"]),
    (r"file.replace: [pattern: '^a$', repl: 'b\nc'", Place::Anywhere, &["a=>b", "+c"]),
    ("file.replace: [pattern: ^b=.*, repl: b=2, append_if_not_found: true", Place::End, &["+b=2"]),
    (
        "file.replace: [pattern: ^b=.*, repl: b=2, prepend_if_not_found: true",
        Place::Start,
        &["+b=2"],
    ),
    ("file.append: [text: [a, \"b\\nc\"]", Place::End, &[" a", "+b", "+c"]),
    ("file.comment: [regex: ^on$", Place::Anywhere, &["on=>#on"]),
    ("file.uncomment: [regex: ^on$", Place::Anywhere, &["#on=>on"]),
    ("file.line: [mode: replace, match: ^k=1$, content: k=2", Place::Anywhere, &["k=1=>k=2"]),
    ("file.line: [mode: delete, match: ^k=1$", Place::Anywhere, &["-k=1"]),
    ("file.line: [mode: ensure, content: b, after: ^a$", Place::Anywhere, &[" a", "+b"]),
    ("file.line: [mode: insert, content: b, location: start", Place::Start, &["+b"]),
    (
        "file.blockreplace: [marker_start: BEGIN a, marker_end: END a, content: new",
        Place::Anywhere,
        &["  # BEGIN a", "old=>new", "  # END a, and more"],
    ),
    (
        "file.blockreplace: [marker_start: '#<', marker_end: '#>', content: b, append_if_not_found: true",
        Place::End,
        &["+#<", "+b", "+#>"],
    ),
    ("ini.options_present: [sections: {s: {a: 5}}", Place::Anywhere, &[" [s]", "a = 1=>a = 5"]),
    ("ini.options_present: [sections: {s: {b: 2}}", Place::Anywhere, &[" [s]", " a=1", "+b = 2"]),
    (
        "ini.options_present: [sections: {s: {a: 1}}, strict: true",
        Place::Anywhere,
        &[" [s]", "-b=2", " a=1"],
    ),
    ("ssh_auth.present: [name: $KEY new, user: $USER", Place::End, &["+$KEY new"]),
    ("ssh_auth.present: [name: $KEY new, user: $USER", Place::Anywhere, &["$KEY=>$KEY new"]),
    ("ssh_auth.absent: [name: $KEY, user: $USER", Place::Anywhere, &["-$KEY old"]),
    (
        "sysctl.present: [name: kernel.ostype, value: Linux",
        Place::Anywhere,
        &["kernel.ostype=x=>kernel.ostype = Linux"],
    ),
    (
        "ssh_known_hosts.present: [name: a, key: $BLOB, hash_known_hosts: false",
        Place::End,
        &[" b $KEY", "+a $KEY"],
    ),
    ("ssh_known_hosts.absent: [name: a", Place::Anywhere, &["-a $KEY"]),
    ("ssh_known_hosts.absent: [name: a", Place::Anywhere, &["a,b  $KEY=>b  $KEY"]),
    (
        "mount.mounted: [name: /none, device: d, fstype: t, mount: false",
        Place::End,
        &["+d\t\t/none\tt\tdefaults\t0 0"],
    ),
    (
        "mount.mounted: [name: /none, device: d, fstype: t, mount: false",
        Place::Anywhere,
        &["d /none t ro # note=>d\t\t/none\tt\tdefaults\t0 0 # note"],
    ),
];

/// These edit the one file that the config names, so each takes a run of its own.
const HOST_EDITS: [(&str, Place, &[&str]); 3] = [
    (
        "host.present: [name: b, ip: 192.0.2.1",
        Place::Anywhere,
        &["192.0.2.1   a  #note=>192.0.2.1   a b  #note"],
    ),
    ("host.present: [name: b, ip: 192.0.2.1", Place::End, &["+192.0.2.1\t\tb"]),
    ("host.absent: [name: a, ip: 192.0.2.1", Place::Anywhere, &["-192.0.2.1 a"]),
];

/// What the program that reads a kind of file accepts.
#[derive(Clone, Copy, PartialEq)]
enum Format {
    Any,
    /// Unicode only, with no form feed, and a byte order mark only at the start.
    Yaml,
    /// No byte order mark, and every line has its `\n`.
    Crontab,
}

/// One line, before and after the edit.
struct Line {
    before: Option<Vec<u8>>,
    after: Option<Vec<u8>>,
    ending: &'static str,
}

struct Case {
    before: Vec<u8>,
    after: Vec<u8>,
}

impl Line {
    fn of(step: &str) -> Self {
        let step = step.replace("$KEY", KEY);
        let (before, after) = match (step.split_once("=>"), step.split_at(1)) {
            (Some((old, new)), _) => (Some(old), Some(new)),
            (None, ("-", old)) => (Some(old), None),
            (None, ("+", new)) => (None, Some(new)),
            (None, (_, same)) => (Some(same), Some(same)),
        };
        Self { before: before.map(Vec::from), after: after.map(Vec::from), ending: "" }
    }

    /// A comment in every format.
    fn noise(random: &mut Rng, format: Format, is_unicode: bool) -> Self {
        let mut bytes = b"#".to_vec();
        for _ in 0..random.usize(..6) {
            let part = random.choice(NOISE).unwrap();
            let is_refused = (is_unicode && str::from_utf8(part).is_err())
                || (format == Format::Yaml && [b"\x0c", "\u{feff}".as_bytes()].contains(&part));
            bytes.extend(if is_refused { b"x" } else { part });
        }
        Self { before: Some(bytes.clone()), after: Some(bytes), ending: "" }
    }
}

impl Case {
    fn new(random: &mut Rng, format: Format, place: Place, steps: &[&str]) -> Self {
        let is_crontab = format == Format::Crontab;
        let is_utf16 = format == Format::Any && random.usize(..8) == 0;
        let is_unicode = is_utf16 || format == Format::Yaml;
        let mark = if is_utf16 || (!is_crontab && random.bool()) { "\u{feff}" } else { "" };
        let endings = [&["\n"][..], &["\r\n"], &["\n", "\r\n"], &["\r"]];
        let endings = endings[random.usize(..if is_crontab { 3 } else { 4 })];
        let mut lines: Vec<Line> = Vec::new();
        if place != Place::Start {
            lines.extend((0..random.usize(..4)).map(|_| Line::noise(random, format, is_unicode)));
        }
        lines.extend(steps.iter().map(|step| Line::of(step)));
        if place != Place::End {
            lines.extend((0..random.usize(..4)).map(|_| Line::noise(random, format, is_unicode)));
        }

        for line in lines.iter_mut().filter(|line| line.before.is_some()) {
            line.ending = random.choice(endings).unwrap();
        }
        let last_old = lines.iter().rposition(|line| line.before.is_some());
        // `file.replace` of `a` by two lines leaves the file without a last line break, as it was.
        let unended =
            last_old.filter(|_| !is_crontab && steps != ["a=>b", "+c"] && random.usize(..3) == 0);
        if let Some(at) = unended {
            lines[at].ending = "";
        }
        let join = |lines: &[Line], side: fn(&Line) -> Option<&[u8]>| {
            let parts = lines.iter().filter_map(|it| Some([side(it)?, it.ending.as_bytes()]));
            let bytes = [mark.as_bytes().to_vec(), parts.flatten().collect::<Vec<_>>().concat()];
            match is_utf16 {
                true => utf16(&bytes.concat()),
                false => bytes.concat(),
            }
        };
        let before = join(&lines, |line| line.before.as_deref());

        // A new line ends as the line before it, or else as the one after.
        for at in 0..lines.len() {
            let is_followed = lines[at + 1..].iter().any(|line| line.after.is_some());
            if lines[at].ending.is_empty() && (lines[at].before.is_none() || is_followed) {
                let mut neighbours =
                    lines[..at].iter().rev().chain(&lines[at..]).map(|it| it.ending);
                lines[at].ending = neighbours.find(|it| !it.is_empty()).unwrap_or("\n");
            }
        }
        Self { before, after: join(&lines, |line| line.after.as_deref()) }
    }

    #[track_caller]
    fn check(&self, path: &std::path::Path, state: &str) {
        let [found, expected, before] = [&fs::read(path).unwrap(), &self.after, &self.before]
            .map(|bytes| bytes.escape_ascii().to_string());
        assert_eq!(found, expected, "seed {SEED}: {state} on {before}");
    }
}

fn utf16(text: &[u8]) -> Vec<u8> {
    str::from_utf8(text).unwrap().encode_utf16().flat_map(u16::to_le_bytes).collect()
}

#[test]
fn all_that_an_edit_was_not_asked_to_change_stays_and_a_second_run_changes_nothing() {
    let sandbox = Sandbox::new();
    let user = sandbox.shell("id -un");
    let mut random = Rng::with_seed(SEED);
    for (state, place, steps) in EDITS {
        let blob = KEY.split_once(' ').unwrap().1;
        let state = state.replace("$KEY", KEY).replace("$BLOB", blob).replace("$USER", &user);
        let argument = if state.contains("[name: ") { "config" } else { "name" };
        let mut sls = String::new();
        let mut cases = Vec::new();
        sandbox.shell("rm -f *");
        for number in 0..FILES_PER_EDIT {
            let case = Case::new(&mut random, Format::Any, place, steps);
            let path = sandbox.path(&format!("w/{number}"));
            fs::write(&path, &case.before).unwrap();
            let other_name = random.bool().then(|| path.with_extension("link"));
            other_name.iter().for_each(|name| fs::hard_link(&path, name).unwrap());
            sls += &format!("s{number}: {{{state}, {argument}: {}]}}\n", path.display());
            cases.push((case, other_name.unwrap_or(path)));
        }
        let all = |word: &str| {
            Vec::from_iter((0..FILES_PER_EDIT).map(|number| format!("s{number} {word}"))).join(", ")
        };
        let stamps = || -> Vec<_> {
            let stamp = |it: fs::Metadata| (it.ino(), it.ctime(), it.ctime_nsec());
            cases.iter().map(|(_, path)| stamp(path.metadata().unwrap())).collect()
        };

        let first = sandbox.apply(&sls, &[]);
        cases.iter().for_each(|(case, path)| case.check(path, &state));
        first.has_states(&all("changed"));
        let after_first = stamps();
        sandbox.apply(&sls, &[]).has_states(&all("clean"));
        assert_eq!(stamps(), after_first, "{state}");
    }
    assert_eq!(sandbox.shell("find . -name '.?*'"), "");
}

#[test]
fn the_same_holds_for_the_hosts_file() {
    let sandbox = Sandbox::new();
    let path = sandbox.write("w/hosts", "");
    sandbox.configure(&format!("hosts.file: {path}"));
    let mut random = Rng::with_seed(SEED);
    for (state, place, steps) in HOST_EDITS.iter().flat_map(|edit| [edit; 6]) {
        let case = Case::new(&mut random, Format::Any, *place, steps);
        fs::write(&path, &case.before).unwrap();
        let sls = format!("first: {{{state}]}}\nsecond: {{{state}]}}");
        sandbox.apply(&sls, &[]).has_states("first changed, second clean");
        case.check(path.as_ref(), state);
    }
}

#[test]
fn the_same_holds_for_the_grains_file() {
    let sandbox = Sandbox::new();
    let edits: [(&[&str], _, &[&str]); 3] = [
        (&["grains.setval", "a", "2"], Place::Anywhere, &["a: 1=>a: 2", " b:   010"]),
        (&["grains.setval", "a", "2"], Place::End, &[" b:   010", "+a: 2"]),
        (&["grains.delkey", "a"], Place::Anywhere, &["-a: 1", " b:   010"]),
    ];
    let mut random = Rng::with_seed(SEED);
    for (call, place, steps) in edits.iter().flat_map(|edit| [edit; 6]) {
        let case = Case::new(&mut random, Format::Yaml, *place, steps);
        let path = sandbox.path("m1/grains");
        fs::write(&path, &case.before).unwrap();
        for _ in 0..2 {
            sandbox.call(call);
            case.check(&path, call[0]);
        }
    }
}

/// The guests have the real `crontab`, which would change this machine's tables.
#[test]
fn the_same_holds_for_a_crontab() {
    const HEADING: &str = " # Lines below here are managed by Salt, do not edit";
    const MARK: &str = " # SALT_CRON_IDENTIFIER:job";
    let edits: [(&str, &[&str]); 4] = [
        ("cron.present: [name: new, identifier: job", &[MARK, "* * * * * old=>* * * * * new"]),
        ("cron.absent: [name: old", &["-* * * * * old", " @daily  other"]),
        ("cron.env_present: [name: A, value: 2", &["A = 1=>A=2"]),
        ("cron.env_absent: [name: A", &["-A=1", " B=1"]),
    ];
    let sandbox = Sandbox::new();
    let path = sandbox.path("w/table");
    let user = sandbox.shell("id -un");
    let table = path.clone();
    sandbox.script("crontab", move |command| {
        if command.argv[1] != "-" {
            return Answer::prints(fs::read(&table).unwrap());
        }
        fs::write(&table, command.stdin.as_ref().unwrap()).unwrap();
        Answer::default()
    });
    let mut random = Rng::with_seed(SEED);
    for (state, steps) in edits.iter().flat_map(|edit| [edit; 6]) {
        let steps = [&[HEADING], *steps].concat();
        let case = Case::new(&mut random, Format::Crontab, Place::Anywhere, &steps);
        fs::write(&path, &case.before).unwrap();
        let sls = format!("first: {{{state}, user: {user}]}}\nsecond: {{{state}, user: {user}]}}");
        sandbox.apply(&sls, &[]).has_states("first changed, second clean");
        case.check(&path, state);
    }
}
