//! Analytic queries, beside MongoDB's aggregation on the same documents, which have no index but `_id`.

use bson::{Bson, DateTime, Document, doc};
use futures::TryStreamExt;

use crate::Options;
use crate::deployment::Deployment;
use crate::report::{Report, median_time};
use crate::source::{DATABASE, Source};

const RUNS: usize = 3;
const TARGET_TIMES: f64 = 3.0;

/// A name, the SQL, and a pipeline whose documents have the same values in the same order.
fn queries() -> [(&'static str, &'static str, Vec<Document>); 10] {
    let count = || doc! {"$sum": 1};
    let by_key = || doc! {"$sort": {"_id": 1}};
    let since = DateTime::parse_rfc3339_str("2025-06-15T15:30:00Z").expect("a date");
    [
        (
            "Count by two conditions",
            "SELECT count(*) FROM orders WHERE doc.status = 'paid' AND doc.amount > 500",
            vec![doc! {"$match": {"status": "paid", "amount": {"$gt": 500}}}, doc! {"$count": "n"}],
        ),
        (
            "Find a few by a nested field",
            "SELECT doc.number::BIGINT, JSON_VALUE(doc.tracking) FROM orders WHERE doc.customer.postcode = '54321' ORDER BY 1",
            vec![
                doc! {"$match": {"customer.postcode": "54321"}},
                doc! {"$sort": {"number": 1}},
                doc! {"$project": {"_id": 0, "number": 1, "tracking": 1}},
            ],
        ),
        (
            "Match a pattern",
            "SELECT count(*) FROM orders WHERE JSON_VALUE(doc.customer.email) LIKE '%abc%'",
            vec![doc! {"$match": {"customer.email": {"$regex": "abc"}}}, doc! {"$count": "n"}],
        ),
        (
            "Sum by status",
            "SELECT JSON_VALUE(doc.status), count(*), sum(doc.amount::DOUBLE PRECISION) FROM orders GROUP BY 1 ORDER BY 1",
            vec![doc! {"$group": {"_id": "$status", "n": count(), "sum": {"$sum": "$amount"}}}, by_key()],
        ),
        (
            "Average by two nested fields",
            "SELECT JSON_VALUE(doc.customer.city), JSON_VALUE(doc.payment.method), avg(doc.amount::DOUBLE PRECISION) \
             FROM orders GROUP BY 1, 2 ORDER BY 1, 2",
            vec![
                doc! {"$group": {"_id": {"city": "$customer.city", "method": "$payment.method"}, "mean": {"$avg": "$amount"}}},
                by_key(),
            ],
        ),
        (
            "Count by hour since a time",
            "SELECT extract(hour FROM doc.placedAt::TIMESTAMPTZ)::INT, count(*) FROM orders \
             WHERE doc.placedAt >= '2025-06-15T15:30:00Z' GROUP BY 1 ORDER BY 1",
            vec![
                doc! {"$match": {"placedAt": {"$gte": since}}},
                doc! {"$group": {"_id": {"$hour": "$placedAt"}, "n": count()}},
                by_key(),
            ],
        ),
        (
            "Top ten orders",
            "SELECT doc.number::BIGINT, doc.amount::DOUBLE PRECISION FROM orders ORDER BY 2 DESC, 1 LIMIT 10",
            vec![
                doc! {"$sort": {"amount": -1, "number": 1}},
                doc! {"$limit": 10},
                doc! {"$project": {"_id": 0, "number": 1, "amount": 1}},
            ],
        ),
        (
            "Top ten of 90,000 groups",
            "SELECT JSON_VALUE(doc.customer.postcode), count(*) FROM orders GROUP BY 1 ORDER BY 2 DESC, 1 LIMIT 10",
            vec![
                doc! {"$group": {"_id": "$customer.postcode", "n": count()}},
                doc! {"$sort": {"n": -1, "_id": 1}},
                doc! {"$limit": 10},
            ],
        ),
        (
            "Unnest an array and group",
            "SELECT JSON_VALUE(item.product), sum(item.quantity::INT) \
             FROM (SELECT UNNEST(JSON_ARRAY_ELEMENTS(doc.items)) AS item FROM orders) t GROUP BY 1 ORDER BY 1",
            vec![
                doc! {"$unwind": "$items"},
                doc! {"$group": {"_id": "$items.product", "n": {"$sum": "$items.quantity"}}},
                by_key(),
            ],
        ),
        (
            "Join by key and group",
            "SELECT p.doc.region::INT, count(*) FROM orders o JOIN postcodes p ON o.doc.customer.postcode = p._id \
             WHERE o.doc.status = 'delivered' GROUP BY 1 ORDER BY 1",
            vec![
                doc! {"$match": {"status": "delivered"}},
                doc! {"$lookup": {"from": "postcodes", "localField": "customer.postcode", "foreignField": "_id", "as": "p"}},
                doc! {"$unwind": "$p"},
                doc! {"$group": {"_id": "$p.region", "n": count()}},
                by_key(),
            ],
        ),
    ]
}

pub async fn run(options: &Options, report: &mut Report) {
    let mut source = Source::start(options.documents).await;
    source.fill(options.documents).await;
    // Otherwise conda-forge's build tests its spilling in every `$group`, which takes it ten times as long.
    source
        .mongo
        .admin(doc! {"setParameter": 1, "internalQuerySlotBasedExecutionHashAggIncreasedSpilling": "never"})
        .await;
    source.mongo.admin(doc! {"setParameter": 1, "internalQueryEnableAggressiveSpillsInGroup": false}).await;
    let namespace = format!("{DATABASE}.postcodes");
    let postcodes = (10_000..100_000).map(|code| doc! {"_id": code.to_string(), "region": code % 17});
    source.mongo.create_collection(&namespace).await.insert_many(postcodes).await.expect("the postcodes");
    let deployment = Deployment::following(1, &source).await;
    let sql = deployment.cluster.sql().await;
    sql.follow(&source.mongo, &namespace, "postcodes").await;
    source.settle(&deployment.processes()).await;

    let (mut rows, mut ratios) =
        (vec![["Query", "Tailwater", "MongoDB", "Ratio"].map(str::to_owned).to_vec()], Vec::new());
    for (name, query, pipeline) in queries() {
        let (mut found, mut expected) = (Vec::new(), Vec::<Document>::new());
        let ours = median_time(RUNS, async |_| found = sql.rows(query).await).await;
        let aggregate = async || source.orders.aggregate(pipeline.clone()).await?.try_collect().await;
        let theirs = median_time(RUNS, async |_| expected = aggregate().await.expect("an aggregation")).await;
        let found: Vec<_> = found.into_iter().flatten().flatten().collect();
        let expected: Vec<_> = expected.into_iter().flat_map(|document| values(document.into())).collect();
        let is_equal = found.len() == expected.len() && found.iter().zip(&expected).all(|(a, b)| are_equal(a, b));
        assert!(is_equal, "{name}: {found:?} is not {expected:?}");
        ratios.push(theirs.div_duration_f64(ours));
        rows.push(vec![
            name.to_owned(),
            format!("{ours:.0?}"),
            format!("{theirs:.2?}"),
            format!("{:.1}×", theirs.div_duration_f64(ours)),
        ]);
        eprintln!("{}", rows[rows.len() - 1].join("  "));
    }
    report.table(&rows);
    let mean = ratios.iter().product::<f64>().powf(1.0 / ratios.len() as f64);
    let worst = ratios.into_iter().fold(f64::INFINITY, f64::min);
    let figure = format!("{mean:.1}× MongoDB in the geometric mean, {worst:.1}× at worst");
    report.target("Ten analytic queries", &figure, "3×, none slower", Some(mean >= TARGET_TIMES && worst >= 1.0));
}

fn values(value: Bson) -> Vec<String> {
    match value {
        Bson::Document(fields) => fields.into_iter().flat_map(|(_, value)| values(value)).collect(),
        Bson::String(text) => vec![text],
        number => vec![number.to_string()],
    }
}

/// Sums of doubles depend on the order of their terms.
fn are_equal(ours: &str, theirs: &str) -> bool {
    let numbers = ours.parse::<f64>().ok().zip(theirs.parse::<f64>().ok());
    ours == theirs || numbers.is_some_and(|(ours, theirs)| (ours - theirs).abs() <= theirs.abs() * 1e-9)
}
