//! Events that are larger than a reply.

use bson::doc;

use super::{peeking, streamed, take};

const ALL_LENGTHS: &str = r#""$op", length(JSON_VALUE(doc.s)), length(JSON_VALUE("$before".s)),
    length(JSON_VALUE("$update_desc".updatedFields.s))"#;

#[tokio::test]
async fn both_images_and_the_description_of_a_large_update_arrive_once() {
    let (mut pair, orders) = streamed(0).await;
    let (almost_all, large) = ((16 << 20) - 100, 12_000_000);
    orders.insert_one(doc! {"_id": 1, "s": "a".repeat(almost_all)}).await.unwrap();
    for letter in ["b", "c"] {
        orders.update_one(doc! {"_id": 1}, doc! {"$set": {"s": letter.repeat(large)}}).await.unwrap();
    }
    orders.delete_one(doc! {"_id": 1}).await.unwrap();

    let tokens = pair.sql.lines(&peeking(r#""$resume_token""#, "")).await;
    let split = format!(r#"{} WHERE doc IS NOT NULL OR "$before" IS NOT NULL"#, peeking(r#""$resume_token""#, ""));
    assert_eq!(pair.sql.lines(&split).await, tokens);

    let expected = [format!("I|{almost_all}"), format!("U|{large}|{almost_all}|{large}")];
    assert_eq!(take(&pair, ALL_LENGTHS, ", LIMIT => 2").await, expected);
    pair.restart().await;
    // This read leaves the event whole, and the next meets it again in fragments.
    assert_eq!(take(&pair, "left(JSON_VALUE(doc.s), 1)", ", LIMIT => 1").await, ["c"]);
    assert_eq!(take(&pair, ALL_LENGTHS, "").await, [format!("D|{large}")]);
}
