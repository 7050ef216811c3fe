//! Private messages between two keys, as NIP-59 gift wraps.
//!
//! A wrap is stamped with the real time, because Buzz refuses the usual
//! backdating. The relay keeps wraps for ever and anyone can send one again, so
//! the text must carry its own expiry and id.

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use nostr::nips::nip44;
use nostr::{Event, EventBuilder, Filter, JsonUtil, Keys, Kind, Tag, Timestamp, UnsignedEvent};

use super::FRAME_LIMIT;
use crate::model::buzz::message::{draft, kind};
use crate::model::{Context, Error, Key, Result, Seconds};

/// The bytes of text in one wrap. The text travels in base64, so its size does
/// not depend on how it escapes. Two rounds of NIP-44 padding make this a frame
/// of 55 KB, and the next step up is over Buzz's limit.
pub const LIMIT: usize = 21_000;

pub fn seal(from: &Keys, to: Key, text: &str) -> Result<Event> {
    if text.len() > LIMIT {
        return Err(too_long());
    }
    let rumor = draft(kind::APP_DATA, &BASE64_STANDARD.encode(text)).tag(Tag::public_key(to.0));
    let rumor = rumor.allow_self_tagging().build(from.public_key());
    let seal = enclose(Kind::Seal, from, to, &rumor.as_json())?
        .sign_with_keys(from)
        .context("cannot sign")?;
    let throwaway = Keys::generate();
    let wrap = enclose(Kind::GiftWrap, &throwaway, to, &seal.as_json())?;
    wrap.tag(Tag::public_key(to.0)).sign_with_keys(&throwaway).context("cannot sign")
}

/// The proven sender of a wrap to `me`, and its text.
pub fn open(me: &Keys, wrap: &Event) -> Result<(Key, String)> {
    if wrap.content.len() > FRAME_LIMIT {
        return Err(too_long());
    }
    let unwrap = || {
        let seal = Event::from_json(disclose(Kind::GiftWrap, me, wrap)?).ok()?;
        let rumor = UnsignedEvent::from_json(disclose(Kind::Seal, me, &seal)?).ok()?;
        let ours = rumor.kind.as_u16() == kind::APP_DATA
            && rumor.tags.public_keys().eq([&me.public_key()]);
        let text = String::from_utf8(BASE64_STANDARD.decode(&rumor.content).ok()?).ok()?;
        (ours && rumor.pubkey == seal.pubkey && rumor.verify_id().is_ok())
            .then_some((Key(seal.pubkey), text))
    };
    let (sender, text) = unwrap()
        .ok_or_else(|| Error::invalid("a wrap is forged, or not Beehive's", "ignore it"))?;
    if text.len() > LIMIT { Err(too_long()) } else { Ok((sender, text)) }
}

/// The wraps to `me` stamped `since` or later. That holds for live ones too, so
/// allow for a sender's slow clock.
pub fn inbox(me: Key, since: Seconds) -> Filter {
    Filter::new().kind(Kind::GiftWrap).pubkey(me.0).since(Timestamp::from(since))
}

fn enclose(kind: Kind, from: &Keys, to: Key, inner: &str) -> Result<EventBuilder> {
    let content = nip44::encrypt(from.secret_key(), &to.0, inner, nip44::Version::V2)
        .context("cannot encrypt")?;
    Ok(EventBuilder::new(kind, content))
}

fn disclose(kind: Kind, me: &Keys, outer: &Event) -> Option<String> {
    let sound = outer.kind == kind && outer.verify().is_ok();
    sound.then(|| nip44::decrypt(me.secret_key(), &outer.pubkey, &outer.content).ok())?
}

fn too_long() -> Error {
    Error::invalid(
        format!("a message between owner and host is over {LIMIT} bytes"),
        "send it in smaller parts",
    )
}
