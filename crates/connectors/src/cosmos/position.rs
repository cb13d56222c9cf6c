//! A position is a place in each physical partition, as text: `token[:witness token:witness key]`, each in base64,
//! with commas between the partitions.

use base64::prelude::{BASE64_STANDARD, Engine};
use bson::RawDocumentBuf;
use tailwater_model::{Result, SourcePosition, SourceTime};

use super::errors::history_lost;

#[derive(Clone, PartialEq)]
pub(super) struct Place {
    pub token: RawDocumentBuf,
    pub witness: Option<Witness>,
}

/// A place whose page cannot be empty, unless it is throttled, for as long as a certain document exists.
#[derive(Clone, PartialEq)]
pub(super) struct Witness {
    pub token: RawDocumentBuf,
    pub document_key: RawDocumentBuf,
}

pub(super) fn encode<'a>(places: impl Iterator<Item = &'a Place>, whole_through: SourceTime) -> SourcePosition {
    let mut text = String::new();
    for Place { token, witness } in places {
        let witness = witness.iter().flat_map(|witness| [(':', &witness.token), (':', &witness.document_key)]);
        for (separator, part) in [(',', token)].into_iter().chain(witness) {
            text.extend((!text.is_empty()).then_some(separator));
            BASE64_STANDARD.encode_string(part.as_bytes(), &mut text);
        }
    }
    SourcePosition { token: Some(text), whole_through }
}

pub(super) fn decode(position: &SourcePosition) -> Result<Vec<Place>> {
    let document = |text: &str| RawDocumentBuf::from_bytes(BASE64_STANDARD.decode(text).ok()?).ok();
    let place = |text: &str| {
        let mut parts = text.split(':').map(document);
        let token = parts.next()??;
        let witness = parts.next().flatten().zip(parts.next().flatten());
        Some(Place { token, witness: witness.map(|(token, document_key)| Witness { token, document_key }) })
    };
    let places = position.token.as_ref().and_then(|text| text.split(',').map(place).collect::<Option<Vec<_>>>());
    places.ok_or_else(|| history_lost("the stream has no resume tokens, as when it was made on API 3.2"))
}

/// The partitions' tokens, without their witnesses.
pub(super) fn describe(position: &SourcePosition) -> String {
    let places = position.token.iter().flat_map(|text| text.split(','));
    places.filter_map(|place| place.split(':').next()).collect::<Vec<_>>().join(",")
}

pub(super) fn token_text(token: &RawDocumentBuf) -> String {
    BASE64_STANDARD.encode(token.as_bytes())
}
