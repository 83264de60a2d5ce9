//! Drives headless Chromium through the DevTools protocol, over a pair of pipes.

use std::io::{BufRead, BufReader, Write};
use std::process::{Child, Command, Stdio};
use std::sync::mpsc::{self, Receiver};
use std::time::{Duration, Instant};

use serde_json::{Value, json};

use crate::support::{CHROMIUM_FLAGS, Sandbox};

const TIMEOUT: Duration = Duration::from_secs(60);
/// Chromium reads commands from descriptor 3, and answers on 4.
const LAUNCH: &str = "exec chromium \"$@\" 3<&0 4>&1 </dev/null >/dev/null 2>&1";

pub struct Browser {
    process: Child,
    messages: Receiver<Value>,
    last_id: u64,
    session: Value,
    /// Script errors, and whatever the browser logged, such as a breach of the page's policy.
    pub complaints: Vec<String>,
    _home: Sandbox,
}

impl Browser {
    /// `shell` is an `sh` on the host whose loopback has the page.
    pub fn open(mut shell: Command, url: &str) -> Browser {
        let home = Sandbox::new();
        shell.args(["-c", LAUNCH, "-"]).args(CHROMIUM_FLAGS);
        shell.arg("--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1");
        shell.args(["--remote-debugging-pipe", "--no-proxy-server"]);
        shell.arg(format!(
            "--user-data-dir={}",
            home.path("profile").display()
        ));
        shell.env("HOME", home.path("")).stdin(Stdio::piped());
        let mut process = shell.stdout(Stdio::piped()).spawn().unwrap();
        let (heard, messages) = mpsc::channel();
        let answers = BufReader::new(process.stdout.take().unwrap()).split(0);
        std::thread::spawn(move || {
            let mut answers = answers.map_while(|it| serde_json::from_slice(&it.ok()?).ok());
            answers.try_for_each(|message| heard.send(message))
        });
        let mut browser = Browser {
            process,
            messages,
            last_id: 0,
            session: Value::Null,
            complaints: Vec::new(),
            _home: home,
        };
        let target = browser.call("Target.createTarget", json!({"url": "about:blank"}));
        let attach = json!({"targetId": target["targetId"], "flatten": true});
        browser.session = browser.call("Target.attachToTarget", attach)["sessionId"].take();
        browser.call("Runtime.enable", json!({}));
        browser.call("Log.enable", json!({}));
        browser.go_to(url);
        browser
    }

    fn send(&mut self, method: &str, params: Value) -> std::io::Result<()> {
        self.last_id += 1;
        let mut command = json!({"id": self.last_id, "method": method, "params": params});
        if !self.session.is_null() {
            command["sessionId"] = self.session.clone();
        }
        let pipe = self.process.stdin.as_mut().unwrap();
        pipe.write_all(format!("{command}\0").as_bytes())
    }

    pub fn call(&mut self, method: &str, params: Value) -> Value {
        self.send(method, params).unwrap();
        loop {
            let mut message = self.messages.recv_timeout(TIMEOUT).expect(method);
            if message["id"] == self.last_id {
                return message["result"].take();
            }
            if let Some("Runtime.exceptionThrown" | "Log.entryAdded") = message["method"].as_str() {
                self.complaints.push(message["params"].to_string());
            }
        }
    }

    pub fn go_to(&mut self, url: &str) {
        self.call("Page.navigate", json!({"url": url}));
    }

    /// Null if it throws, as it does while an element is missing.
    pub fn evaluate(&mut self, expression: &str) -> Value {
        let params = json!({"expression": expression, "returnByValue": true, "awaitPromise": true});
        self.call("Runtime.evaluate", params)["result"]["value"].take()
    }

    /// What a reader sees in the element.
    pub fn text(&mut self, selector: &str) -> String {
        let text = self.evaluate(&format!("document.querySelector({selector:?}).innerText"));
        text.as_str().unwrap_or_default().to_owned()
    }

    #[track_caller]
    pub fn await_text(&mut self, selector: &str, part: &str) {
        let deadline = Instant::now() + TIMEOUT;
        while !self.text(selector).contains(part) {
            let page = self.text("body");
            let complaints = &self.complaints;
            assert!(
                Instant::now() < deadline,
                "{selector} never had `{part}`:\n{page}\n{complaints:#?}"
            );
            std::thread::sleep(Duration::from_millis(50));
        }
    }

    /// Focuses a button and presses Enter, so that the page is shown to need no mouse.
    #[track_caller]
    pub fn press(&mut self, selector: &str) {
        let focus = format!(
            "document.querySelector({selector:?}).focus(), document.activeElement.matches({selector:?})"
        );
        assert_eq!(self.evaluate(&focus), true, "{selector}");
        for kind in ["keyDown", "keyUp"] {
            let key =
                json!({"type": kind, "key": "Enter", "windowsVirtualKeyCode": 13, "text": "\r"});
            self.call("Input.dispatchKeyEvent", key);
        }
    }

    /// Presses a button, and says yes to its question.
    #[track_caller]
    pub fn confirm(&mut self, selector: &str) {
        self.press(selector);
        self.await_text("dialog[open]", "?");
        self.press("#confirm-yes");
    }

    #[track_caller]
    pub fn assert_no_complaint(&mut self) {
        self.evaluate("0");
        assert!(self.complaints.is_empty(), "{:#?}", self.complaints);
    }
}

impl Drop for Browser {
    /// Chromium ends all of its processes when its pipe closes.
    fn drop(&mut self) {
        drop(self.process.stdin.take());
        while self.messages.recv_timeout(TIMEOUT).is_ok() {}
        let _ = (self.process.kill(), self.process.wait());
    }
}
