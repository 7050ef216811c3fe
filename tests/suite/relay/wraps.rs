use base64::prelude::*;
use beehive::model::Key;
use beehive::model::buzz::message::draft;
use beehive::relay::{FRAME_LIMIT, wrap};
use nostr::nips::nip44;
use nostr::{Event, JsonUtil, Keys, Tag, Timestamp};
use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use serde_json::{Value, json};

use crate::assert_has;

fn keys(byte: u8) -> Keys {
    Keys::new(nostr::SecretKey::from_slice(&[byte; 32]).unwrap())
}

/// One layer of a wrap, around any bytes.
fn layer(kind: u16, from: &Keys, to: &Keys, inner: impl AsRef<[u8]>) -> Event {
    let content =
        nip44::encrypt(from.secret_key(), &to.public_key(), inner, nip44::Version::V2).unwrap();
    draft(kind, &content).sign_with_keys(from).unwrap()
}

fn rumor(author: &Keys, to: &Keys, text: impl AsRef<[u8]>) -> Value {
    let rumor = draft(30078, &BASE64_STANDARD.encode(text)).tag(Tag::public_key(to.public_key()));
    json!(rumor.build(author.public_key()))
}

fn wrapped(sealer: &Keys, to: &Keys, rumor: impl ToString) -> Event {
    layer(1059, &keys(9), to, layer(13, sealer, to, rumor.to_string()).as_json())
}

#[test]
fn a_wrap_is_stamped_now_hides_its_sender_and_opens_only_for_its_recipient() {
    let owner = keys(1);
    let host = keys(2);
    let before = Timestamp::now();
    for to in [&host, &owner] {
        let sealed = wrap::seal(&owner, Key::of(to), "start").unwrap();
        assert!((before..=Timestamp::now()).contains(&sealed.created_at));
        assert_ne!(sealed.pubkey, owner.public_key());
        assert_eq!(wrap::open(to, &sealed), Ok((Key::of(&owner), "start".into())));
        assert!(wrap::open(&keys(3), &sealed).is_err());
    }
}

#[test]
fn both_sides_have_one_limit_and_it_fits_a_frame_however_the_text_escapes() {
    let owner = keys(1);
    let host = keys(2);
    for unit in ["x", "\"", "\0", "🐝"] {
        let text = unit.repeat(wrap::LIMIT / unit.len());
        let sealed = wrap::seal(&owner, Key::of(&host), &text).unwrap();
        assert!(json!(["EVENT", sealed]).to_string().len() <= FRAME_LIMIT);
        assert_eq!(wrap::open(&host, &sealed).unwrap().1, text);
    }
    let text = "x".repeat(wrap::LIMIT + 1);
    assert_has!(wrap::seal(&owner, Key::of(&host), &text).unwrap_err(), wrap::LIMIT);
    assert_has!(
        wrap::open(&host, &wrapped(&owner, &host, rumor(&owner, &host, text))).unwrap_err(),
        wrap::LIMIT
    );
}

#[test]
fn each_layer_is_checked() {
    let owner = keys(1);
    let host = keys(2);
    let stranger = keys(3);
    let sound = rumor(&owner, &host, "start");
    assert!(wrap::open(&host, &wrapped(&owner, &host, &sound)).is_ok());
    let mut altered = sound.clone();
    altered["content"] = BASE64_STANDARD.encode("stop").into();
    let mut unsigned_seal = layer(13, &owner, &host, sound.to_string());
    let mut unsigned_wrap = wrapped(&owner, &host, &sound);
    std::mem::swap(&mut unsigned_seal.sig, &mut unsigned_wrap.sig);
    let chat =
        draft(14, "c3RhcnQ=").tag(Tag::public_key(host.public_key())).build(owner.public_key());
    let cases = [
        ("a stranger's seal around the owner's name", wrapped(&stranger, &host, &sound)),
        ("a rumor for another key", wrapped(&owner, &host, rumor(&owner, &stranger, "start"))),
        ("a rumor that is not its id", wrapped(&owner, &host, altered)),
        ("another program's message", wrapped(&owner, &host, chat.as_json())),
        ("bytes that are not text", wrapped(&owner, &host, rumor(&owner, &host, [0xff]))),
        (
            "a seal of another kind",
            layer(1059, &stranger, &host, layer(4, &owner, &host, sound.to_string()).as_json()),
        ),
        ("a seal with a false signature", layer(1059, &stranger, &host, unsigned_seal.as_json())),
        ("a wrap with a false signature", unsigned_wrap),
    ];
    for (case, event) in cases {
        assert!(wrap::open(&host, &event).is_err(), "{case}");
    }
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 64, rng_seed: RngSeed::Fixed(59), failure_persistence: None, ..Default::default() })]

    #[test]
    fn any_text_comes_back_as_it_went(text in "(?s).{0,400}") {
        let sealed = wrap::seal(&keys(1), Key::of(&keys(2)), &text).unwrap();
        prop_assert_eq!(wrap::open(&keys(2), &sealed), Ok((Key::of(&keys(1)), text)));
    }

    #[test]
    fn noise_in_any_layer_is_refused(noise in prop::collection::vec(any::<u8>(), 1..300)) {
        let owner = keys(1);
        let host = keys(2);
        let outermost = |content: &str| draft(1059, content).sign_with_keys(&owner).unwrap();
        let events = [
            outermost(&String::from_utf8_lossy(&noise)),
            outermost(&BASE64_STANDARD.encode([&[2], &noise[..]].concat())),
            layer(1059, &owner, &host, &noise),
            layer(1059, &owner, &host, layer(13, &owner, &host, &noise).as_json()),
        ];
        for event in events {
            prop_assert!(wrap::open(&host, &event).is_err());
        }
    }

    #[test]
    fn a_changed_seal_never_gives_another_text_or_sender(at: prop::sample::Index, byte: u8) {
        let owner = keys(1);
        let host = keys(2);
        let mut seal = layer(13, &owner, &host, rumor(&owner, &host, "start").to_string()).as_json().into_bytes();
        *at.get_mut(&mut seal) = byte;
        if let Ok(opened) = wrap::open(&host, &layer(1059, &keys(3), &host, seal)) {
            prop_assert_eq!(opened, (Key::of(&owner), "start".to_string()));
        }
    }
}
