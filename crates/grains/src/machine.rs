//! The grains for the processor, memory, disks, firmware, hypervisor and init system.

use std::fs;
use std::path::Path;

use brine_config::grains::Grains;
use brine_sys::host::systemd_is_running;
use serde_json::{Value as Json, json};

use crate::{add, read};

/// The firmware grains, each with its file under `/sys/class/dmi/id`.
const FIRMWARE: [(&str, &str); 8] = [
    ("biosvendor", "bios_vendor"),
    ("biosversion", "bios_version"),
    ("biosreleasedate", "bios_date"),
    ("manufacturer", "sys_vendor"),
    ("productname", "product_name"),
    ("boardname", "board_name"),
    ("serialnumber", "product_serial"),
    ("uuid", "product_uuid"),
];
/// Words in the firmware's vendor or product name, each with the `virtual` grain that it gives.
const HYPERVISORS: [(&str, &str); 10] = [
    ("VMware", "VMware"),
    ("VirtualBox", "VirtualBox"),
    ("Xen", "xen"),
    ("Amazon EC2", "amazon"),
    ("Google", "gce"),
    ("Virtual Machine", "HyperV"),
    ("Parallels", "Parallels"),
    ("KVM", "kvm"),
    ("OpenStack", "kvm"),
    ("QEMU", "kvm"),
];

/// The values of the lines `name : value` in a text such as `/proc/cpuinfo`.
fn values<'a>(text: &'a str, name: &'a str) -> impl Iterator<Item = &'a str> {
    let pairs = text.lines().filter_map(|line| line.split_once(':'));
    pairs.filter(move |(key, _)| key.trim() == name).map(|(_, value)| value.trim())
}

fn names_in(folder: impl AsRef<Path>) -> Vec<String> {
    let mut names: Vec<String> = brine_sys::files::file_names(folder).collect();
    names.sort();
    names
}

pub fn add_to(grains: &mut Grains) {
    let [cpus, memory, command_line] = ["cpuinfo", "meminfo", "cmdline"]
        .map(|name| read(format!("/proc/{name}")).unwrap_or_default());
    let first =
        |names: [&'static str; 2]| names.into_iter().find_map(|name| values(&cpus, name).next());
    let flags: Vec<&str> =
        first(["flags", "Features"]).unwrap_or_default().split_whitespace().collect();
    let mebibytes = |name| {
        values(&memory, name).next()?.split(' ').next()?.parse::<u64>().ok().map(|kib| kib / 1024)
    };
    // As in Salt, a parameter with a second `=`, such as `root=UUID=…`, has no value.
    let parameter = |word: &String| match word.split('=').collect::<Vec<_>>()[..] {
        [name, value] => json!([name, value]),
        _ => json!([word.split('=').next(), null]),
    };
    let is_real = |disk: &String| {
        let device = fs::read_link(Path::new("/sys/block").join(disk));
        device.is_ok_and(|device| !device.starts_with("../devices/virtual"))
    };
    let spins = |disk: &String| {
        read(format!("/sys/block/{disk}/queue/rotational")).is_none_or(|flag| flag != "0")
    };
    let (disks, ssds): (Vec<_>, Vec<_>) =
        names_in("/sys/block").into_iter().filter(is_real).partition(spins);

    for (name, file) in FIRMWARE {
        add(grains, json!({name: read(format!("/sys/class/dmi/id/{file}"))}));
    }
    let (kind, subtype) = virtualisation(grains, &flags);
    add(
        grains,
        json!({
            "num_cpus": values(&cpus, "processor").count(),
            "cpu_model": first(["model name", "Processor"]).unwrap_or("Unknown"),
            "cpu_flags": flags,
            "mem_total": mebibytes("MemTotal"),
            "swap_total": mebibytes("SwapTotal"),
            "kernelparams": shlex::split(&command_line).unwrap_or_default().iter().map(parameter).collect::<Json>(),
            "ssds": ssds,
            "disks": disks,
            "efi": Path::new("/sys/firmware/efi").exists(),
            "efi-secure-boot": has_secure_boot(),
            "fibre_channel_host": Path::new("/sys/class/fc_host").is_dir(),
            "mdadm": read("/proc/mdstat").map(|status| raid_devices(&status)),
            "machine_id": read("/etc/machine-id").or_else(|| read("/var/lib/dbus/machine-id")),
            "virtual": kind,
            "virtual_subtype": subtype,
            "init": init(),
            "systemd": systemd_version().map(|version| json!({"version": version})),
            "selinux": read("/sys/fs/selinux/enforce")
                .map(|flag| json!({"enabled": true, "enforced": if flag == "1" { "Enforcing" } else { "Permissive" }})),
        }),
    );
}

fn has_secure_boot() -> bool {
    const VARIABLE: &str =
        "/sys/firmware/efi/efivars/SecureBoot-8be4df61-93ca-11d2-aa0d-00e098032b8c";
    fs::read(VARIABLE).is_ok_and(|bytes| bytes.last() == Some(&1))
}

/// The names of the RAID devices, from lines of `/proc/mdstat` such as `md0 : active raid1
/// sda1[0]`.
fn raid_devices(status: &str) -> Vec<String> {
    let names = status.lines().filter_map(|line| Some(line.split_once(" : ")?.0.to_owned()));
    let mut names: Vec<String> = names.filter(|name| name != "Personalities").collect();
    names.sort();
    names
}

/// The grains `virtual` and `virtual_subtype`.
fn virtualisation(grains: &Grains, cpu_flags: &[&str]) -> (&'static str, Option<&'static str>) {
    let environment = fs::read("/proc/1/environ").unwrap_or_default();
    let declared =
        environment.split(|byte| *byte == 0).find_map(|pair| pair.strip_prefix(b"container="));
    let firmware = ["manufacturer", "productname"]
        .map(|name| grains.get(name).and_then(Json::as_str).unwrap_or_default());
    let hypervisor =
        HYPERVISORS.into_iter().find(|(words, _)| firmware.iter().any(|text| text.contains(words)));
    match (declared, hypervisor) {
        _ if Path::new("/.dockerenv").exists() => ("container", Some("Docker")),
        _ if Path::new("/run/.containerenv").exists() => ("container", Some("Podman")),
        (Some(b"lxc"), _) => ("container", Some("LXC")),
        (Some(_), _) => ("container", None),
        // EC2's bare-metal instances also say "Amazon EC2", but their product name ends in
        // `.metal`.
        (_, Some((_, kind))) if !firmware[1].ends_with(".metal") => (kind, None),
        _ if Path::new("/proc/xen").exists() => ("xen", None),
        _ if cpu_flags.contains(&"hypervisor") => ("kvm", None),
        _ => ("physical", None),
    }
}

fn init() -> &'static str {
    match read("/proc/1/comm").as_deref() {
        _ if systemd_is_running() => "systemd",
        Some("init") if Path::new("/sbin/initctl").exists() => "upstart",
        Some("init") => "sysvinit",
        Some("runit" | "my_init") => "runit",
        Some("supervisord") => "supervisord",
        Some("dumb-init") => "dumb-init",
        Some("tini") => "tini",
        _ => "unknown",
    }
}

/// Reads systemd's version from the name of its private library, such as
/// `libsystemd-shared-252.so`.
fn systemd_version() -> Option<String> {
    let multiarch = format!("/usr/lib/{}-linux-gnu", std::env::consts::ARCH);
    let folders =
        [&multiarch, "/usr/lib64", "/usr/lib", "/lib"].map(|lib| format!("{lib}/systemd"));
    folders.into_iter().flat_map(names_in).find_map(|name| {
        Some(
            name.strip_prefix("libsystemd-shared-")?
                .chars()
                .take_while(char::is_ascii_digit)
                .collect(),
        )
    })
}
