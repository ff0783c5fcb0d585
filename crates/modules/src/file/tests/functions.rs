//! The functions of `file`.

use std::fs;
use std::os::unix::fs::symlink;

use serde_json::json;

use crate::sandbox::{Sandbox, TestMinion};

#[test]
fn files_are_written_read_looked_at_and_removed() {
    let sandbox = Sandbox::new();
    let call = |arguments: &[&str]| sandbox.call(arguments);
    let (path, folder) = (sandbox.write("d/f", "old"), sandbox.path("d").display().to_string());
    call(&["file.write", &path, "1.10", "no"]).returns(format!("Wrote 2 lines to \"{path}\""));
    call(&["file.read", &path]).returns("1.10\nno\n");
    call(&["file.write", &path, "a=b"]).is("rejected", false);
    let link = format!("{folder}.link");
    symlink(&path, &link).unwrap();
    call(&["file.write", &link, "args=[a=b, 010]"]).is("succeeded", true);
    assert_eq!(sandbox.read("d/f"), "a=b\n010\n");
    let stats = &call(&["file.stats", &link])["return"];
    assert_eq!(json!([stats["size"], stats["mode"], stats["type"]]), json!([8, "0644", "file"]));
    assert_eq!(call(&["file.stats", &link, "follow_symlinks=False"])["return"]["type"], "link");
    for (function, path, expected) in [
        ("file_exists", &path, true),
        ("file_exists", &folder, false),
        ("directory_exists", &folder, true),
    ] {
        call(&[&format!("file.{function}"), path]).is("succeeded", true).returns(expected);
    }
    for (path, head, tail) in
        [("/a//b", "/a", "b"), ("/a/", "/a", ""), ("/a", "/", "a"), ("a", "", "a")]
    {
        call(&["file.dirname", path]).returns(head);
        call(&["file.basename", path]).returns(tail);
    }
    call(&["file.read", "/dev/zero"]).is("failed", true).because("brine cp --from");
    call(&["file.remove", "d"]).is("rejected", false).because("absolute");
    call(&["file.remove", &format!("{folder}/../d/..")]).is("failed", true);

    fs::remove_file(&link).and_then(|()| symlink(&folder, &link)).unwrap();
    call(&["file.remove", &format!("{link}/")]).returns(true);
    assert!(sandbox.path("d/f").exists());
    call(&["file.remove", &folder]).returns(true);
    call(&["file.remove", &folder]).returns(false);
    call(&["file.read", &path]).is("failed", true).because("No such file");
}
