use std::io::Write;

use tailwater_cluster_tests::scratch_dir;

use super::*;
use crate::fixtures::Pair;

#[tokio::test(flavor = "multi_thread")]
async fn files_roll_and_a_torn_line_is_cut_off() {
    let pair = Pair::start().await;
    let (source, Pair { mongo, node, sql }) = (pair.create("c", 25).await, &pair);
    let to = "FileWriter (Directory: 'a/b', FileName: 'f.json', RolloverPolicy: 'EventCount:10') FORMAT USING JSONFormatter ()";
    start(sql, "a", &reader(mongo, "Collections: 'app.c', Mode: 'InitialLoadAndIncremental'"), &[to]).await;
    quiesce(sql, "a").await;
    let directory = files_dir(node).join("a/b");
    let mut last = std::fs::OpenOptions::new().append(true).open(directory.join("f.000002.json")).unwrap();
    last.write_all(br#"{"data":{"_id""#).unwrap();

    source.insert_one(doc! {"_id": 25, "text": "two\nlines"}).await.unwrap();
    sql.run("START APPLICATION a").await;
    quiesce(sql, "a").await;
    let lines = |file: &PathBuf| std::fs::read_to_string(file).unwrap().lines().count();
    assert_eq!(files_in(&directory).iter().map(lines).collect::<Vec<_>>(), [10, 10, 5, 1]);
    let expected = (0..25).map(|id| format!("SELECT {id}")).chain(["INSERT 25".to_owned()]);
    assert_eq!(outline(&events_in(node, "a/b")), expected.collect::<Vec<_>>());
}

#[tokio::test(flavor = "multi_thread")]
async fn no_link_leads_out_of_the_files_directory() {
    let (pair, outside) = (Pair::start().await, scratch_dir());
    let (Pair { mongo, node, sql }, kept) = (&pair, outside.path().join("kept"));
    pair.create("c", 3).await;
    std::fs::write(&kept, "no end of line").unwrap();
    for directory in ["soft", "hard"] {
        std::fs::create_dir_all(files_dir(node).join(directory)).unwrap();
    }
    std::os::unix::fs::symlink(outside.path(), files_dir(node).join("link")).unwrap();
    std::os::unix::fs::symlink(&kept, files_dir(node).join("soft/events.000000.json")).unwrap();
    std::fs::hard_link(&kept, files_dir(node).join("hard/events.000000.json")).unwrap();

    let from = reader(mongo, "Collections: 'app.c'");
    start(sql, "a", &from, &[&file_writer("link/below")]).await;
    assert_fails_with(sql, "a", &["link is a symbolic link"]).await;
    start(sql, "b", &from, &[&file_writer("soft"), &file_writer("hard")]).await;
    wait_for(sql, "b", "events = 3").await;
    assert_eq!(std::fs::read_to_string(files_dir(node).join("soft/events.000001.json")).unwrap().lines().count(), 3);
    assert_eq!(std::fs::read_to_string(&kept).unwrap(), "no end of line");
    assert_eq!(files_in(outside.path()), [kept]);
}
