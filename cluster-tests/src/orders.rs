//! A shop's orders, for the demo and the benchmarks: about 500 bytes each, and the same for the same number.

use std::ops::Range;

use bson::oid::ObjectId;
use bson::{DateTime, Document, RawArrayBuf, RawDocumentBuf, rawdoc};
use futures::{StreamExt, TryStreamExt};
use mongodb::Collection;
use rand::distr::{Alphanumeric, SampleString};
use rand::prelude::*;

const FIRST_ORDER_SECONDS: u64 = 1_750_000_000;
const ORDERS_PER_SECOND: u64 = 100;
const ORDERS_PER_INSERT: u64 = 5000;
const INSERTS_AT_ONCE: usize = 3;

const STATUSES: [&str; 6] = ["new", "paid", "paid", "shipped", "shipped", "delivered"];
const CITIES: [&str; 8] = ["Lisbon", "Osaka", "Nairobi", "Toronto", "São Paulo", "Kraków", "Melbourne", "Mumbai"];
const PRODUCTS: [&str; 8] = ["waders", "fly rod", "reel", "landing net", "dry bag", "paddle", "tent", "head lamp"];

/// Ascending with the number, as the ids of one client are.
pub fn order_id(number: u64) -> ObjectId {
    let seconds = FIRST_ORDER_SECONDS + number / ORDERS_PER_SECOND;
    ObjectId::from_parts(seconds as u32, *b"\x9c\x41\xe7\x0b\x5d", [0, 0, (number % ORDERS_PER_SECOND) as u8])
}

pub fn order(number: u64) -> RawDocumentBuf {
    let rng = &mut SmallRng::seed_from_u64(number);
    let (mut items, mut total_cents) = (RawArrayBuf::new(), 0);
    for _ in 0..rng.random_range(1..=3) {
        let (quantity, cents) = (rng.random_range(1..5), rng.random_range(300..20_000));
        total_cents += quantity * cents;
        items.push(rawdoc! {
            "sku": token(rng, 10),
            "product": pick(rng, &PRODUCTS),
            "quantity": quantity,
            "price": f64::from(cents) / 100.0,
        });
    }
    let placed_millis = order_id(number).timestamp().timestamp_millis() + rng.random_range(0..1000);
    rawdoc! {
        "_id": order_id(number),
        "number": number as i64,
        "status": pick(rng, &STATUSES),
        "placedAt": DateTime::from_millis(placed_millis),
        "amount": f64::from(total_cents) / 100.0,
        "customer": {
            "id": ObjectId::from_bytes(rng.random()),
            "email": format!("{}@example.com", token(rng, 12).to_lowercase()),
            "city": pick(rng, &CITIES),
            "postcode": rng.random_range(10_000..100_000).to_string(),
        },
        "items": items,
        "payment": {"method": pick(rng, &["card", "card", "transfer", "wallet"]), "reference": token(rng, 32)},
        "tracking": token(rng, 22),
        "revision": 0,
    }
}

pub async fn insert_orders(collection: &Collection<Document>, numbers: Range<u64>) {
    let collection = collection.clone_with_type::<RawDocumentBuf>();
    let insert = |first: u64| {
        let batch = first..numbers.end.min(first + ORDERS_PER_INSERT);
        collection.insert_many(batch.map(order)).into_future()
    };
    let inserts = futures::stream::iter(numbers.clone().step_by(ORDERS_PER_INSERT as usize)).map(insert);
    inserts.buffered(INSERTS_AT_ONCE).try_for_each(async |_| Ok(())).await.expect("inserting orders");
}

fn pick(rng: &mut SmallRng, choices: &[&'static str]) -> &'static str {
    choices[rng.random_range(0..choices.len())]
}

fn token(rng: &mut SmallRng, length: usize) -> String {
    Alphanumeric.sample_string(rng, length)
}
