use tailwater_catalog::streams::StreamCommand;
use tailwater_catalog::{Catalog, Command, Decided, Duty, NodeRecord, Reply, Request};
use tailwater_model::limits::MAX_TABLES;
use tailwater_model::{ErrorKind, NodeId, ObjectName, Origin, Peer, RequestId, ShardId, TableAction, TableName, codec};

use crate::{at, cluster, create_table, decisions, ids, node, run, with_location};

fn with_stream_and_tables() -> Catalog {
    let mut catalog = with_location();
    let (name, location) = ("s".to_owned(), catalog.location("l").unwrap().id);
    let origin = Origin::of_documents("db.c".to_owned(), None, Default::default());
    let stream =
        Command::Stream(StreamCommand::Create { name, if_not_exists: false, location, origin, position: at(1) });
    for command in [stream, create_table("a", &[]), create_table("b", &[])] {
        run(&mut catalog, command).unwrap();
    }
    catalog
}

fn alter(table: &str, action: TableAction) -> Command {
    Command::AlterTable { name: TableName::in_default_schema(table), action }
}

fn attach(table: &str) -> Command {
    alter(table, TableAction::Attach { stream: "s".to_owned() })
}

fn drop_of(object: ObjectName) -> Command {
    Command::Drop { object, if_exists: true }
}

fn intend(catalog: &mut Catalog, command: Command) -> Vec<Decided> {
    let reply = run(catalog, command).unwrap();
    decisions(catalog, &reply)
}

fn finish(catalog: &mut Catalog, intended: &[Decided], time: u64) {
    let decided = intended.iter().map(|decided| Decided { position: Some(at(time)), ..decided.clone() });
    run(catalog, Command::FinishIntents(decided.collect())).unwrap();
}

#[test]
fn a_stream_has_one_holder_from_the_intent_to_attach_until_the_detach_is_finished() {
    let mut catalog = with_stream_and_tables();
    let attached = intend(&mut catalog, attach("a"));
    assert_eq!(run(&mut catalog, attach("b")).unwrap_err().kind, ErrorKind::InUse);
    assert!(matches!(run(&mut catalog, alter("a", TableAction::Detach)), Ok(Reply::Blocked { .. })));
    finish(&mut catalog, &attached, 1);

    let detached = intend(&mut catalog, alter("a", TableAction::Detach));
    // A repeat of the earlier finish must not finish this one.
    finish(&mut catalog, &attached, 5);
    assert_eq!(run(&mut catalog, drop_of(ObjectName::Stream("s".to_owned()))).unwrap_err().kind, ErrorKind::InUse);
    finish(&mut catalog, &detached, 9);
    assert_eq!(catalog.stream("s").unwrap().position, at(9));
    run(&mut catalog, attach("b")).unwrap();
    assert_eq!(codec::decode::<Catalog>(&codec::encode(&catalog)).unwrap(), catalog);
}

#[test]
fn dropping_a_table_frees_its_stream_and_its_shard() {
    let mut catalog = with_stream_and_tables();
    for command in [attach("a"), drop_of(ObjectName::CdcTable(TableName::in_default_schema("a")))] {
        let intended = intend(&mut catalog, command);
        finish(&mut catalog, &intended, 1);
    }
    assert_eq!(run(&mut catalog, drop_of(ObjectName::Location("l".to_owned()))).unwrap_err().kind, ErrorKind::InUse);
    run(&mut catalog, drop_of(ObjectName::Stream("s".to_owned()))).unwrap();
    run(&mut catalog, create_table("c", &[])).unwrap();
    assert_eq!(catalog.table(&TableName::in_default_schema("c")).unwrap().shard(), ShardId(0));
}

#[test]
fn a_retried_statement_applies_once() {
    let request = Request { id: Some(RequestId::random()), command: create_table("a", &[]) };
    let (created, _) = cluster(1).applied(request.clone()).unwrap();
    assert_eq!(created.applied(request).unwrap(), (created.clone(), Reply::Done));
    assert_eq!(run(&mut created.clone(), create_table("a", &[])).unwrap_err().kind, ErrorKind::AlreadyExists);
}

#[test]
fn a_new_shard_avoids_nodes_that_are_down_and_needs_a_majority() {
    let mut catalog = cluster(4);
    assert_eq!(run(&mut catalog, create_table("a", &[1, 2, 3])).unwrap_err().kind, ErrorKind::WrongState);
    run(&mut catalog, create_table("a", &[1])).unwrap();
    assert_eq!(catalog.shard(ShardId(0)).unwrap().replicas, ids(&[2, 3, 4]));
}

#[test]
fn a_new_node_at_an_old_address_replaces_the_old_one_which_may_return_unless_it_was_removed() {
    let mut catalog = cluster(3);
    run(&mut catalog, Command::Register(NodeRecord { peer: Peer { id: NodeId(9), ..node(2).peer }, ..node(2) }))
        .unwrap();
    assert_eq!(ids(&[1, 3, 9]), catalog.nodes().map(|node| node.peer.id).collect());
    run(&mut catalog, Command::Register(node(2))).unwrap();
    assert_eq!(ids(&[1, 2, 3]), catalog.nodes().map(|node| node.peer.id).collect());
    run(&mut catalog, Command::RemoveNode(NodeId(2))).unwrap();
    assert_eq!(run(&mut catalog, Command::Register(node(2))).unwrap_err().kind, ErrorKind::WrongState);
}

#[test]
fn the_last_worker_cannot_be_drained_and_a_drain_outlasts_a_restart() {
    let mut catalog = cluster(2);
    run(&mut catalog, Command::SetDuty { node: NodeId(1), duty: Duty::Drain }).unwrap();
    run(&mut catalog, Command::Register(node(1))).unwrap();
    assert!(run(&mut catalog, Command::SetDuty { node: NodeId(2), duty: Duty::Drain }).is_err());
}

#[test]
fn the_table_after_the_last_that_a_cluster_holds_is_refused() {
    let mut catalog = cluster(1);
    for number in 0..MAX_TABLES {
        run(&mut catalog, create_table(&format!("t{number}"), &[])).unwrap();
    }
    let error = run(&mut catalog, create_table("more", &[])).unwrap_err();
    assert!(error.kind == ErrorKind::LimitExceeded && error.message.contains("100000 tables"), "{error}");
}
