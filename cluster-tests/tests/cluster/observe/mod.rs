//! The console, the metrics and the log.

mod browser;
mod console;
mod http;
mod logs;
mod metrics;
mod prometheus;

/// A name that would break out of a page, a label or a line that took it for anything but text.
const ODD_NAME: &str = "<img src=x onerror=alert(1)>\"}\\\n";

fn create_detached(schema: &str, table: &str) -> String {
    let name = table.replace('"', "\"\"");
    format!("CREATE CDC TABLE {schema}.\"{name}\" (_id TEXT, doc JSON, PRIMARY KEY (_id) NOT ENFORCED);")
}

/// An application `archive` that writes a collection to files.
fn start_application(url: &str, namespace: &str) -> String {
    format!(
        "CREATE APPLICATION archive;
         CREATE SOURCE s USING MongoDBReader (
           ConnectionURL: '{url}', Collections: '{namespace}', Mode: 'InitialLoadAndIncremental'
         ) OUTPUT TO c;
         CREATE TARGET t USING FileWriter (Directory: 'archive', FileName: 'events') INPUT FROM c;
         END APPLICATION archive;
         START APPLICATION archive"
    )
}
