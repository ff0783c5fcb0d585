//! What targets match, their errors, and the bounds on their cost.

use serde_json::json;

use super::*;

struct Host(MinionId, Json);

impl Subject for Host {
    fn id(&self) -> &MinionId {
        &self.0
    }

    fn grains(&self) -> &Json {
        &self.1
    }
}

fn groups() -> Nodegroups {
    let groups =
        [("webs", "web* and G@os:Debian"), ("both", "N@webs or db1"), ("a", "N@b"), ("b", "N@a")];
    groups.into_iter().map(|(name, text)| (name.into(), text.into())).collect()
}

#[test]
fn each_kind_matches_as_in_salt() {
    let hosts = [
        ("web1", json!({"os": "Debian", "roles": ["www", {"tier": 1}], "ipv4": ["10.0.0.5"], "on": true})),
        ("web10", json!({"os": "Red Hat", "net": {"eth0": ["fe80::1"]}, "ipv6": ["fd00::2"]})),
        ("db1", json!({"os": "Debian", "cpus": 4, "ipv4": ["10.0.1.5"]})),
        ("new", Json::Null),
    ]
    .map(|(id, grains)| Host(id.parse().unwrap(), grains));
    for (kind, expression, expected) in [
        (Kind::Glob, "web?", "web1"),
        (Kind::Glob, "**[!0]", "web1 db1 new"),
        (Kind::Glob, "WEB*", ""),
        (Kind::List, "db1, web1,,gone", "web1 db1"),
        (Kind::Pcre, "web1", "web1 web10"),
        (Kind::Pcre, "eb|db", "db1"),
        (Kind::Pcre, "(?!web).*1$", "db1"),
        (Kind::Grain, "os:debian", "web1 db1"),
        (Kind::Grain, "os:Red H*", "web10"),
        (Kind::Grain, "roles:www", "web1"),
        (Kind::Grain, "roles:tier:1", "web1"),
        (Kind::Grain, "roles:0:www", "web1"),
        (Kind::Grain, "net:eth0", "web10"),
        (Kind::Grain, "net:*:fe80::*", "web10"),
        (Kind::Grain, "on:True", "web1"),
        (Kind::Grain, "cpus:*", "db1"),
        (Kind::GrainPcre, "os:(?:red|suse)", "web10"),
        (Kind::GrainPcre, r"os:\S+$", "web1 db1"),
        (Kind::Ipcidr, "10.0.0.0/24", "web1"),
        (Kind::Ipcidr, "10.0.1.5", "db1"),
        (Kind::Ipcidr, "fd00::/8", "web10"),
        (Kind::Nodegroup, "both", "web1 db1"),
        (Kind::Compound, "db1 or web* and G@os:Red?Hat", "web10 db1"),
        (Kind::Compound, "( db1 or web* ) and G@os:Debian", "web1 db1"),
        (Kind::Compound, "not (E@(db|new) or L@web1)", "web10"),
        (Kind::Compound, "* not N@webs not S@10.0.0.0/8", "web10 new"),
        (Kind::Compound, "G|@net|eth0|fe80::1", "web10"),
    ] {
        let target = Target::of(kind, expression, &groups()).unwrap();
        let matched = hosts.iter().filter(|host| target.matches(*host).unwrap());
        assert_eq!(
            matched.map(|host| host.0.as_str()).collect::<Vec<_>>().join(" "),
            expected,
            "{expression}"
        );
    }
}

#[test]
fn an_error_points_at_the_problem() {
    for (kind, expression, column, words) in [
        (Kind::Glob, "web[1", 3, "never closed"),
        (Kind::List, "a,b/c", 2, "not a valid minion id"),
        (Kind::Pcre, "*web", 0, "write .*"),
        (Kind::Pcre, r"a$\<)", 4, "not a regular expression"),
        (Kind::Pcre, "a)|(b", 1, "not a regular expression"),
        (Kind::Grain, "os", 2, "os:Debian"),
        (Kind::Ipcidr, "10.0.0/8", 0, "a subnet"),
        (Kind::Nodegroup, "web", 0, "did you mean `webs`?"),
        (Kind::Nodegroup, "a", 0, "a > b > a"),
        (Kind::Compound, "a and", 5, "missing at the end"),
        (Kind::Compound, "a and or b", 6, "missing before `or`"),
        (Kind::Compound, "é b", 2, "`and` or `or` is missing"),
        (Kind::Compound, "a and (b or c", 6, "never closed"),
        (Kind::Compound, "a or b)", 6, "closes nothing"),
        (Kind::Compound, "a or X@b", 5, "no such matcher"),
        (Kind::Compound, "a or E@", 7, "pattern is missing"),
        (Kind::Compound, "a or G@os:[x", 10, "never closed"),
    ] {
        let error = Target::of(kind, expression, &groups()).unwrap_err().to_string();
        let pointer = format!("\n  {expression}\n  {}^", " ".repeat(column));
        assert!(error.contains(words) && error.ends_with(&pointer), "{error}");
    }
}

#[test]
fn no_target_takes_unbounded_work() {
    let error = |text: &str, groups: &Nodegroups| {
        Target::of(Kind::Compound, text, groups).unwrap_err().to_string()
    };
    assert!(error(&"(".repeat(100_000), &groups()).contains("32 deep"));
    assert!(error(&"not ".repeat(100_000), &groups()).contains("32 deep"));
    let doubling = (0..20).map(|n| (format!("g{n}"), format!("N@g{0} or N@g{0}", n + 1)));
    let doubling = doubling.chain([("g20".into(), "a".into())]).collect();
    assert!(error("N@g0", &doubling).contains("matchers at most"));

    let slow = Target::of(Kind::Compound, r"not E@(a|aa)*(?!a)\1b", &groups()).unwrap();
    assert!(slow.matches(&"a".repeat(200).parse::<MinionId>().unwrap()).is_err());
}

#[test]
fn regular_expressions_share_one_bound_on_their_compiled_size() {
    let parse = |matcher: &str, count: usize| {
        Target::of(Kind::Compound, &vec![matcher; count].join(" or "), &groups())
    };
    for (matcher, count) in [
        (r"E@\w{200}", 100),
        (r"E@((a{99}){99}){99}", 1),
        (r"E@(){999999}", 1),
        (r"E@(?=\pL{400})", 1),
        (r"E@a", 2000),
        (r"P@os:\w{200}", 2),
        (r"P@os:{2}\w{200}", 2),
        (r"P@os:[[]\w{200}", 2),
        (r"J@a:b:c:\w{200}", 1),
        (r"P@os:[\S]", 100),
        (r"P@os:[a-\x{10FFFF}]", 100),
    ] {
        let error = parse(matcher, count).unwrap_err().to_string();
        assert!(error.contains("limit of 20000 characters"), "{matcher}: {error}");
    }
    for (matcher, count) in [
        (r"E@[\w.-]{1,253}\.example\.com", 20),
        (r"E@web-\w+-\d{2,3}$", 500),
        (r"P@uuid:\w{8}-\w{4}-\w{4}-\w{4}-\w{12}", 5),
        (r"E@web[[:digit:]]+$", 500),
    ] {
        parse(matcher, count).unwrap();
    }
}

#[test]
fn text_that_is_expanded_is_bounded() {
    let ids: Vec<String> = (0..10_000).map(|number| format!("web{number}")).collect();
    let groups = [("all".into(), format!("L@{}", ids.join(",")))].into();
    let error = |matcher: &str, count: usize| {
        let expression = vec![matcher; count].join(" or ");
        Target::of(Kind::Compound, &expression, &groups).unwrap_err().to_string()
    };
    assert!(error("N@all", 4000).contains("nodegroups may hold 4 MiB"));
    let many_suffixes = format!("G@{}{}", "a:".repeat(31), "b".repeat(900));
    assert!(error(&many_suffixes, 100).contains("patterns may hold 1 MiB"));
}

#[test]
fn narrowing_classes_to_ascii_changes_no_match_of_an_id() {
    let atoms = r"\w \W \d \D [\w.] [^\d] [-\w] [\w-] [^\W_] [\d-] \\w \. a 1 (?i:\w) (?!\d) \b";
    let atoms: Vec<&str> = atoms.split(' ').collect();
    let mut random = fastrand::Rng::with_seed(7);
    let mut matches = 0;
    for _ in 0..150 {
        let pattern: String = (0..3).map(|_| *random.choice(&atoms).unwrap()).collect();
        let written = Pattern::regex(&pattern).unwrap();
        let narrowed = Target::of(Kind::Pcre, &pattern, &groups()).unwrap();
        for id in ["a1.", "1-a", "A_1", "a.1w", "111", "a--1"] {
            let expected = written.matches(id).unwrap();
            let id: MinionId = id.parse().unwrap();
            assert_eq!(narrowed.matches(&id).unwrap(), expected, "{pattern} on {id}");
            matches += usize::from(expected);
        }
    }
    assert!(matches > 30, "{matches}");
}

#[test]
fn a_long_value_is_refused_only_by_a_pattern_that_would_be_slow_on_it() {
    let host = Host("m1".parse().unwrap(), json!({"motd": "é".repeat(100_000)}));
    let matches = |text| Target::of(Kind::GrainPcre, text, &groups()).unwrap().matches(&host);
    assert!(matches(r"motd:\w+$").unwrap());
    assert!(matches(r"motd:(.(?=.*é))*x").unwrap_err().message.contains("200000 bytes"));
}

#[test]
fn pillar_is_needed_only_where_it_can_change_the_answer() {
    let web: MinionId = "web1".parse().unwrap();
    for (expression, expected) in [
        ("I@a:b", None),
        ("not I@a:b and web*", None),
        ("I@a:b or db*", None),
        ("I@a:b and db*", Some(false)),
        ("I@a:b or web*", Some(true)),
        ("not ( J@a:b and db* )", Some(true)),
    ] {
        let target = Target::of(Kind::Compound, expression, &groups()).unwrap();
        assert_eq!(target.matches_without_pillar(&web).unwrap(), expected, "{expression}");
    }
}
