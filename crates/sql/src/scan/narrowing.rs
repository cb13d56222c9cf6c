//! Copies the used fields out of a document, in one pass over it.

use tailwater_document::{Value, tag};

use super::Fields;

/// [`Fields`], laid out for use on every row. With no list, the value is copied whole.
pub(super) struct Narrowing(Option<Vec<(Box<[u8]>, Narrowing)>>);

impl Narrowing {
    pub fn new(fields: &Fields) -> Self {
        Self(match fields {
            Fields::Only(fields) if fields.len() < u64::BITS as usize => {
                Some(fields.iter().map(|(name, inner)| (name.as_bytes().into(), Self::new(inner))).collect())
            }
            _ => None,
        })
    }

    pub fn keeps_all(&self) -> bool {
        self.0.is_none()
    }

    /// Appends the payload of `value` without the fields that are not used. Of two with one name, the first counts.
    pub fn copy(&self, value: Value<'_>, out: &mut Vec<u8>) {
        let (Some(wanted), tag::DOCUMENT) = (&self.0, value.tag) else { return out.extend_from_slice(value.bytes) };
        let (start, mut fields) = (out.len(), value.fields());
        out.extend([0; 4]);
        let mut unseen = (1_u64 << wanted.len()) - 1;
        while unseen != 0
            && let Some(Ok((name, field))) = fields.next()
        {
            let is_it = |(known, _): &(Box<[u8]>, _)| known.first() == name.first() && **known == *name;
            if let Some(position) = wanted.iter().position(is_it).filter(|position| unseen & 1 << position != 0) {
                unseen ^= 1 << position;
                out.push(field.tag);
                out.extend_from_slice(name);
                out.push(0);
                wanted[position].1.copy(field, out);
            }
        }
        out.push(0);
        let length = (out.len() - start) as u32;
        out[start..start + 4].copy_from_slice(&length.to_le_bytes());
    }
}
