//! The proxies of `job_env`, for `http.query` and for sources.

use brine_integration_tests::harness::*;

#[test]
fn each_request_goes_through_the_proxy_of_its_scheme_unless_its_host_is_exempt() {
    let (plain, tls, server) =
        (RecordingServer::start(), RecordingServer::start(), RecordingServer::start());
    let mut fleet = Fleet::start(0);
    let variables = format!(
        "http_proxy: 'http://u:p%40@{}', https_proxy: '{}', no_proxy: 'example.org, 127.0.0.1'",
        plain.address, tls.address
    );
    fleet.configure_minion("m1", &format!("job_env: {{{variables}}}"));
    fleet.start_service("m1");
    fleet.wait_until_up(1);
    let query = |url: &str| fleet.call(&["m1", "http.query", url]);
    let beyond = RecordingServer::at("127.0.0.2");
    let far = &beyond.address;

    query(&format!("http://{}/302/http://{far}/f", server.address)).is("succeeded", true);
    assert_eq!(server.take_requests(), [format!("GET /302/http://{far}/f")]);
    assert_eq!(plain.take_requests(), [format!("GET http://{far}/f proxy Basic dTpwQA==")]);
    query(&format!("https://{far}/f")).because("403");
    assert_eq!(
        (tls.take_requests(), plain.take_requests()),
        (vec![format!("CONNECT {far}")], vec![])
    );
    let sls = format!("$W/f: {{file.managed: [source: 'http://{far}/g', skip_verify: true]}}");
    fleet.apply(&sls, &[]).is("succeeded", true);
    assert_eq!(plain.take_requests(), [format!("GET http://{far}/g proxy Basic dTpwQA==")]);
    assert!(beyond.take_requests().is_empty());
}
