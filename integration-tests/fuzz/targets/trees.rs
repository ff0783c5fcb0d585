//! The libFuzzer entry point for `brine_fuzz::trees`.

#![no_main]

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    brine_fuzz::trees::check(bytes);
});
