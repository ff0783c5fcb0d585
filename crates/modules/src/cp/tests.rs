use crate::sandbox::*;

#[test]
fn a_missing_file_fails_a_job_and_is_empty_text_for_a_template() {
    let sandbox = Sandbox::new();
    sandbox.serve("there", "");
    sandbox.call(&["cp.cache_file", "salt://absent"]).is("failed", true).because("no file");
    let calls = "salt['cp.cache_file']('salt://absent'), salt['cp.get_file']('salt://absent', '$W/a'), salt['cp.cache_file']('salt://there')[-5:]";
    let run = sandbox.apply(&format!("a: {{test.nop: [name: \"{{{{ [{calls}] }}}}\"]}}"), &[]);
    assert_eq!(run.state("a")["name"], "['', '', 'there']");
}
