//! What mount options mean: which of them reach the kernel, and which cancel each other.

use std::collections::BTreeSet;

/// In each group, the flag that is given last wins.
const OPPOSITES: [&[&str]; 8] = [
    &["ro", "rw"],
    &["suid", "nosuid"],
    &["dev", "nodev"],
    &["exec", "noexec"],
    &["sync", "async"],
    &["atime", "noatime", "relatime", "strictatime"],
    &["diratime", "nodiratime"],
    &["hard", "soft", "softerr"],
];
/// Options that only `mount` and the init system read. Those that start with `x-` or `comment=` are
/// of this kind too.
const NOT_FOR_THE_KERNEL: [&str; 8] =
    ["defaults", "auto", "noauto", "nofail", "_netdev", "nobootwait", "bg", "fg"];

/// Whether two lists of options differ in what they tell the kernel.
pub fn differ(old: &str, new: &str) -> bool {
    let [old, new] = [old, new].map(|options| {
        let is_for_kernel = |option: &&str| {
            !NOT_FOR_THE_KERNEL.contains(option)
                && !["x-", "comment="].iter().any(|start| option.starts_with(start))
        };
        options.split(',').filter(is_for_kernel).collect::<BTreeSet<_>>()
    });
    old != new
}

pub fn is_bind(options: &[String]) -> bool {
    options.iter().any(|option| option == "bind" || option == "rbind")
}

/// Whether the option `later` cancels an earlier `option`.
pub fn overrides(later: &str, option: &str) -> bool {
    let key = |option: &str| option.split('=').next().map(String::from);
    key(later) == key(option)
        || OPPOSITES.iter().any(|group| group.contains(&later) && group.contains(&option))
}

/// The bytes of a size such as `512m`. `None` for a percentage, and for octal and hexadecimal
/// numbers.
pub fn bytes_of(size: &str) -> Option<u128> {
    let digits = size.trim_end_matches(char::is_alphabetic);
    let unit = size[digits.len()..].to_lowercase();
    let power = ["", "k", "m", "g", "t"].iter().position(|own| *own == unit)?;
    let number: u64 = digits.parse().ok().filter(|_| size == "0" || !size.starts_with('0'))?;
    Some(u128::from(number) << (10 * power))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn order_and_options_for_the_boot_make_no_difference_to_the_kernel() {
        assert!(!differ("defaults,ro,soft", "soft,ro,nofail,x-systemd.automount"));
        assert!(differ("ro,soft", "ro"));
    }
}
