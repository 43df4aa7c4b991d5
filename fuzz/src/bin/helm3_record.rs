#![no_main]

use tillerman::helm::records::Format;

libfuzzer_sys::fuzz_target!(|payload: &[u8]| {
    tillerman_fuzz::check_record(Format::Helm3, payload);
});
