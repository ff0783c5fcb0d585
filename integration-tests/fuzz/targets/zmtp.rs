//! The libFuzzer entry point for `brine_fuzz::zmtp`.

#![no_main]

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    brine_fuzz::zmtp::check(bytes);
});
