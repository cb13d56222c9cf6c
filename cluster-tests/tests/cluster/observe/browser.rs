//! Headless Chromium, through its WebDriver server.

use anyhow::{Context, ensure};
use serde_json::{Value, json};
use tailwater_cluster_tests::{Node, Port, Process, eventually, scratch_dir};
use tempfile::TempDir;

use super::http::request;
use crate::front::program::program;

pub struct Browser {
    _driver: Process,
    port: Port,
    session: String,
    _dir: TempDir,
}

impl Browser {
    pub async fn on(node: &Node) -> Self {
        let (driver, port, dir) = (Process::new("chromedriver"), Port::reserve(), scratch_dir());
        let mut command = program("chromedriver", &[&format!("--port={}", port.number())]);
        command.env("HOME", dir.path());
        driver.spawn(command);
        eventually("chromedriver", async || request(&port, "GET /status", &[], "").await).await;

        let mut args = vec![
            "--headless",
            "--disable-gpu",
            "--disable-dev-shm-usage",
            "--disable-component-update",
            "--disable-quic",
            "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
            "--window-size=1280,1400",
            // With a pipe, the browser ends when the driver does.
            "--remote-debugging-pipe",
        ];
        let profile = format!("--user-data-dir={}", dir.path().join("profile").display());
        args.push(&profile);
        // Chromium's sandbox does not start as root.
        let is_root = std::os::unix::fs::MetadataExt::uid(&dir.path().metadata().unwrap()) == 0;
        args.extend(is_root.then_some("--no-sandbox"));
        let wanted = json!({"goog:chromeOptions": {"args": args}, "goog:loggingPrefs": {"browser": "SEVERE"}});
        let mut browser = Self { _driver: driver, port, session: String::new(), _dir: dir };
        let session = browser.call("", json!({"capabilities": {"alwaysMatch": wanted}})).await.unwrap();
        browser.session = format!("/{}", session["sessionId"].as_str().unwrap());
        browser.call("/url", json!({"url": format!("http://{}/", node.http)})).await.unwrap();
        browser
    }

    async fn call(&self, path: &str, body: Value) -> anyhow::Result<Value> {
        let reply =
            request(&self.port, &format!("POST /session{}{path}", self.session), &[], &body.to_string()).await?;
        ensure!(reply.status == 200, "{:.500}", reply.body);
        Ok(serde_json::from_str::<Value>(&reply.body)?["value"].take())
    }

    /// The text of each element that matches and is visible.
    pub async fn texts(&self, selector: &str) -> Vec<String> {
        let script = "return [...document.querySelectorAll(arguments[0])]
            .filter((element) => element.checkVisibility()).map((element) => element.textContent)";
        let texts = self.call("/execute/sync", json!({"script": script, "args": [selector]})).await.unwrap();
        serde_json::from_value(texts).unwrap()
    }

    pub async fn wait_until(&self, selector: &str, condition: impl Fn(&[String]) -> bool) {
        eventually(selector, async || {
            let texts = self.texts(selector).await;
            ensure!(condition(&texts), "it has {texts:?}, and the page {:?}", self.texts("main").await);
            Ok(())
        })
        .await;
    }

    pub async fn wait_for(&self, selector: &str, text: &str) {
        self.wait_until(selector, |texts| texts.iter().any(|shown| shown.contains(text))).await;
    }

    pub async fn click(&self, selector: &str) {
        self.act(selector, "click", json!({})).await;
    }

    pub async fn type_into(&self, selector: &str, text: &str) {
        self.act(selector, "value", json!({"text": text})).await;
    }

    async fn act(&self, selector: &str, action: &str, body: Value) {
        eventually(selector, async || {
            let found = self.call("/element", json!({"using": "css selector", "value": selector})).await?;
            let id = found.as_object().and_then(|found| found.values().next()?.as_str()).context("no element")?;
            self.call(&format!("/element/{id}/{action}"), body.clone()).await
        })
        .await;
    }

    pub async fn reload(&self) {
        self.call("/refresh", json!({})).await.unwrap();
    }

    /// No script has failed, and the page's policy has had nothing to refuse, such as an outside asset.
    pub async fn assert_no_errors(&self) {
        let log = self.call("/se/log", json!({"type": "browser"})).await.unwrap();
        let is_about_own_api = |entry: &&Value| entry["source"] == "network" && !entry.to_string().contains("/assets/");
        assert_eq!(log.as_array().unwrap().iter().find(|entry| !is_about_own_api(entry)), None);
    }
}
