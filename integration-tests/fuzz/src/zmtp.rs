//! The ZMTP decoder keeps to its size limit, and gives the same result however its input is split
//! into reads.

use brine_transport::zmtp::{Decoder, Item, SocketType, encode_message, opening};
use bytes::BytesMut;

const LIMIT: usize = 400;
const TYPES: [SocketType; 4] =
    [SocketType::Router, SocketType::Pub, SocketType::Dealer, SocketType::Sub];

/// Returns the decoded items, and whether decoding ended in an error.
fn decode(own_type: SocketType, bytes: &[u8], read_size: usize) -> (Vec<Item>, bool) {
    let (mut decoder, mut input, mut items) =
        (Decoder::new(own_type, LIMIT), BytesMut::new(), Vec::new());
    for read in bytes.chunks(read_size) {
        input.extend_from_slice(read);
        loop {
            match decoder.decode(&mut input) {
                Ok(Some(item)) => items.push(item),
                Ok(None) => break,
                Err(_) => return (items, true),
            }
        }
        assert!(input.len() < LIMIT + 9, "it waits for more than a frame may hold");
    }
    (items, false)
}

pub fn check(bytes: &[u8]) -> usize {
    let [choice, read_size, bytes @ ..] = bytes else { return 0 };
    let own_type = TYPES[usize::from(*choice) % 4];
    let whole = decode(own_type, bytes, usize::MAX);
    assert_eq!(whole, decode(own_type, bytes, usize::from(*read_size) + 1));

    for item in &whole.0 {
        let Item::Message(frames) = item else { continue };
        assert!((1..=16).contains(&frames.len()));
        assert!(frames.iter().map(|frame| frame.len()).sum::<usize>() <= LIMIT);
        let mut again = opening(SocketType::Dealer);
        encode_message(&mut again, frames);
        assert_eq!(decode(SocketType::Router, &again, usize::MAX).0.last(), Some(item));
    }
    whole.0.len()
}

pub fn sample() -> Vec<u8> {
    let mut bytes = opening(SocketType::Dealer);
    encode_message(&mut bytes, &[&b""[..], b"\x01topic"]);
    bytes.extend_from_slice(b"\x04\x09\x04PING\0\x01ab\x04\x0b\x09SUBSCRIBEa\x04\x08\x06CANCELa");
    encode_message(&mut bytes, &[[7; 300]]);
    [&[0, 2], &bytes[..]].concat()
}
