//! Tests of editing apt's sources in memory.

use brine_module_api::disk::Text;

use super::*;

const DEBIAN: &str = "# Ours\nTypes: deb deb-src\nURIs: http://a/\nSuites: one\n two\nComponents: main extra\nSigned-By: /k\n";

fn file(name: &str, text: &str) -> SourceFile {
    SourceFile { path: name.into(), text: Text::decode(text.as_bytes(), name.as_ref()).unwrap() }
}

fn repository(line: &str) -> Repository {
    Repository {
        line: Entry::of_line(line).unwrap(),
        has_all_components: false,
        has_file: false,
        peers: Vec::new(),
    }
}

fn written(file: &SourceFile) -> String {
    String::from_utf8(file.text.to_bytes()).unwrap()
}

fn removed(name: &str, text: &str, line: &str) -> String {
    let mut file = file(name, text);
    repository(line).remove_from(&mut file, true);
    written(&file)
}

/// The file's text after adding the repository. Adding it a second time must change nothing.
fn added(name: &str, text: &str, repository: &Repository) -> String {
    let mut files = [file(name, text)];
    repository.add_to(&mut files, 0);
    let first = written(&files[0]);
    repository.add_to(&mut files, 0);
    assert_eq!(written(&files[0]), first, "{}", repository.line.text());
    first
}

/// Each type, suite and component that apt would use.
fn in_use(name: &str, text: &str) -> Vec<String> {
    let mut all = Vec::new();
    for entry in file(name, text).entries().filter(Entry::is_enabled) {
        for kind in entry.get(Field::Types) {
            for suite in entry.get(Field::Suites) {
                all.extend(components(&entry).iter().map(|name| format!("{kind} {suite} {name}")));
            }
        }
    }
    all.sort();
    all
}

#[test]
fn only_what_is_named_leaves_a_line() {
    let text = "# Ours\r\ndeb\thttp://a/  one main extra # why\r\ndeb-src http://a one extra\r\n";
    assert_eq!(removed("a.list", text, "deb http://a one extra"), text.replacen(" extra", "", 1));
    assert_eq!(
        removed("a.list", text, "deb http://a one extra main"),
        "# Ours\r\ndeb-src http://a one extra\r\n"
    );
    let text = "deb [arch=i386] http://a one main\ndeb [arch=amd64,arm64] http://a one main\n";
    assert_eq!(
        removed("a.list", text, "deb [arch=amd64] http://a one main"),
        text.replace("amd64,", "")
    );
}

#[test]
fn a_stanza_goes_with_its_empty_line_and_leaves_comments() {
    let stanza = |suite| format!("Types: deb\nURIs: http://a\nSuites: {suite}\nComponents: main\n");
    let text = format!("# Ours\n\n{}\n{}", stanza("one"), stanza("two"));
    for (gone, left) in [("one", "two"), ("two", "one")] {
        let line = format!("deb http://a {gone} main");
        assert_eq!(removed("a.sources", &text, &line), format!("# Ours\n\n{}", stanza(left)));
    }
}

#[test]
fn a_line_keeps_components_that_the_state_does_not_name_unless_it_names_the_file() {
    let text = "deb [signed-by=/k] http://a one main extra # why\n";
    let main = repository("deb http://a/ one main");
    assert_eq!(added("a.list", text, &main), text);
    assert_eq!(
        added("a.list", text, &Repository { has_file: true, ..main }),
        "deb http://a one main # why\n"
    );
    assert_eq!(
        added("a.list", text, &repository("deb [signed-by=/new] http://a one main more")),
        "deb [signed-by=/new] http://a one main extra more # why\n"
    );
    assert_eq!(
        added("a.list", "# deb http://a ./\n", &repository("deb http://a ./")),
        "deb http://a ./\n"
    );
}

#[test]
fn a_new_stanza_has_the_options_of_the_line_or_of_its_suite() {
    assert_eq!(
        added("a.sources", "", &repository("deb [arch=a,b signed-by=/k] http://a ./")),
        "Types: deb\nURIs: http://a\nSuites: ./\nArchitectures: a b\nSigned-By: /k\n"
    );
    assert_eq!(added("a.sources", DEBIAN, &repository("deb http://a two main")), DEBIAN);
    let binaries = "Types: deb\nURIs: http://a\nSuites: one\nComponents: main\nSigned-By: /k\n";
    assert_eq!(
        added("a.sources", binaries, &repository("deb-src http://a one main")),
        format!("{binaries}\n{}", binaries.replace("deb", "deb-src"))
    );
    assert_eq!(
        added("a.sources", DEBIAN, &repository("deb http://a two main more")),
        format!(
            "{DEBIAN}\nTypes: deb\nURIs: http://a/\nSuites: two\nComponents: more\nSigned-By: /k\n"
        )
    );
}

#[test]
fn any_series_of_changes_leaves_each_named_repository_once_or_not_at_all_and_the_others_alone() {
    let mut random = fastrand::Rng::with_seed(822);
    let lines = "deb http://a one main extra\n# deb-src http://a two main more\n";
    for (name, start) in [("a.sources", DEBIAN), ("a.list", lines)].repeat(30) {
        let mut text = start.to_owned();
        for _ in 0..6 {
            let kind = random.choice(["deb", "deb-src"]).unwrap();
            let suite = random.choice(["one", "two", "three"]).unwrap();
            let names = random.choice(["main", "extra more", "more main"]).unwrap();
            let option = random.choice(["", "[arch=arm64] ", "[trusted=yes] "]).unwrap();
            let line = format!("{kind} {option}http://a {suite} {names}");
            let named: Vec<String> =
                names.split(' ').map(|it| format!("{kind} {suite} {it}")).collect();
            let mut expected = in_use(name, &text);
            expected.retain(|it| !named.contains(it));
            let new = match random.u8(0..3) {
                0 => removed(name, &text, &line),
                1 => added(name, &text, &repository(&format!("# {line}"))),
                _ => {
                    expected.extend(named);
                    added(name, &text, &repository(&line))
                }
            };
            expected.sort();
            assert_eq!(in_use(name, &new), expected, "{line}\n{text}\nbecame\n{new}");
            text = new;
        }
    }
}

/// Applies the states of one run, twice, and returns the file after each state of the first time.
fn run(name: &str, text: &str, lines: &[&str]) -> Vec<String> {
    let mut files = [file(name, text)];
    let mut texts = Vec::new();
    for line in lines.repeat(2) {
        let peers = lines.iter().copied().map(repository).collect();
        let state = Repository { has_file: true, peers, ..repository(line) };
        let before = state.entries_in(&files);
        state.add_to(&mut files, 0);
        state.spread_suite_options(&before, &mut files);
        texts.push(written(&files[0]));
    }
    let again = texts.split_off(lines.len());
    assert!(again.iter().all(|text| Some(text) == texts.last()), "{texts:?} {again:?}");
    texts
}

#[test]
fn a_new_key_or_trust_reaches_every_enabled_entry_of_the_suite_at_once() {
    let others = "# deb [signed-by=/k] http://a one more\ndeb [signed-by=/k] http://a two main\n";
    let file = |option: &str| {
        format!("deb {option}http://a one main\ndeb-src {option}http://a one main\n{others}")
    };
    for option in ["[signed-by=/new] ", "[trusted=yes] ", ""] {
        let new = file(option);
        let lines: Vec<&str> = new.lines().take(2).collect();
        assert_eq!(run("a.list", &file("[signed-by=/k] "), &lines)[0], new);
    }
}

#[test]
fn states_that_differ_only_in_architecture_each_have_their_entry() {
    let old = "deb [arch=a signed-by=/k] http://a one main\ndeb [arch=b signed-by=/k] http://a one main\n";
    let lines: Vec<&str> = old.lines().collect();
    assert_eq!(run("a.list", "", &lines)[1], old);
    assert_eq!(run("a.sources", "", &lines)[1].matches("Architectures").count(), 2);
    let new = old.replace("/k", "/new");
    assert_eq!(run("a.list", old, &Vec::from_iter(new.lines().rev()))[0], new);
    assert_eq!(run("a.list", lines[0], &lines[1..])[0], lines[1]);
}
