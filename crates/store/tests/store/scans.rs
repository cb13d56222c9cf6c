use rand::prelude::*;
use tailwater_model::{Row, RowBatch};

use crate::fixture::{Fixture, TABLE, batch, rows_in};

#[test]
fn a_split_covers_every_row_once_in_parts_of_similar_size() {
    let random = &mut StdRng::seed_from_u64(1);
    // One outlier in front makes the keys' spread no guide to where the rows are.
    let keys = (0..8000u32).map(|n| [b"zz".as_slice(), &n.to_be_bytes()].concat()).chain([b"a".to_vec()]);
    let rows: Vec<(Vec<u8>, [u8; 1000])> = keys.map(|key| (key, random.random())).collect();
    let mut fixture = Fixture::loading();
    let file =
        fixture.stage_sst(&rows.iter().map(|(key, value)| Row { key, value: Some(value) }).collect::<RowBatch>());
    fixture.last_chunk(file, 10).unwrap();

    let view = fixture.shard.view_blocking();
    let sizes: Vec<_> = view.split(TABLE, 4).unwrap().iter().map(|range| rows_in(&view, range).len()).collect();
    assert_eq!((sizes.len(), sizes.iter().sum()), (4, rows.len()));
    assert!(sizes.iter().all(|size| (1500..2500).contains(size)), "{sizes:?}");
}

#[test]
fn a_small_or_unknown_table_is_one_range() {
    for fixture in [Fixture::streaming("a=1"), Fixture::empty()] {
        assert_eq!(fixture.shard.view_blocking().split(TABLE, 4).unwrap(), [Default::default()]);
    }
}

#[test]
fn each_key_finds_its_own_row_however_far_apart_they_are() {
    let random = &mut StdRng::seed_from_u64(2);
    let stored: Vec<_> = (100..900).filter(|_| random.random_ratio(2, 3)).map(|n| format!("{n:03}=v{n}")).collect();
    let fixture = Fixture::streaming(&stored.join(" "));
    let view = fixture.shard.view_blocking();
    let all = rows_in(&view, &Default::default());
    for count in [0, 1, 10, 100, 3000] {
        let keys: Vec<_> = (0..count).map(|_| format!("{:03}", random.random_range(0..1000))).collect();
        let (rows, mut visits) = (keys.iter().map(|key| Row { key: key.as_bytes(), value: None }), 0);
        view.get_each(TABLE, rows, |row, found| {
            assert_eq!(found, all.get(row.key).map(Vec::as_slice));
            visits += 1;
        })
        .unwrap();
        assert_eq!(visits, count);
    }
}

#[test]
fn a_chunk_takes_its_rows_in_any_order() {
    let mut fixture = Fixture::loading();
    let file = fixture.stage_sst(&batch("a=1 c=3 b=2"));
    fixture.last_chunk(file, 10).unwrap();
    assert_eq!(fixture.text(), "a=1 b=2 c=3");
}
