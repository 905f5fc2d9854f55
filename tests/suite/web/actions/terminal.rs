//! A shell in a task, and what the page makes of a program's output.

use drover_tests::{Browser, ROOT_TOKEN, text, until};
use serde_json::json;

use super::{Site, agree};

const SCREEN: &str = ".terminal";

pub fn a_shell_runs_in_it(site: &Site, alloc: &str) {
    let browser = &site.browser;
    let enter = |line: &str| browser.press(&format!("{line}{}", Browser::ENTER));
    browser.run(
        "window.WebSocket = class extends WebSocket {
           constructor(address) { super(address); window.socket = this }
         }",
    );
    browser.click("terminal");
    browser.click("Connect");
    browser.sees("[role=status]", &["Running /bin/sh in main"]);
    let address = text(&browser.run("return socket.url"));
    assert!(address.starts_with("wss://") && !address.contains(ROOT_TOKEN), "{address}");

    // These keys are the page's shortcuts anywhere else.
    enter("echo gj/? $NOMAD_ALLOC_ID");
    browser.sees(SCREEN, &[&format!("gj/? {alloc}")]);
    enter(r"printf '\033[31m<%s>é\033[0m\n' i");
    browser.sees(".terminal span[style*='--ansi-1']", &["<i>é"]);
    let rows = browser.texts(".terminal > div").len();
    enter("echo size $(stty size)");
    browser.sees(SCREEN, &[&format!("size {rows} ")]);
    site.look("terminal");

    enter("sh -c 'echo $((6 * 7)) waits; exec sleep 300'");
    browser.sees(SCREEN, &["42 waits"]);
    let interrupt = json!({"type": "keyDown", "key": "c", "modifiers": 2});
    browser.devtools("Input.dispatchKeyEvent", interrupt);
    browser.sees(SCREEN, &["^C"]);
    enter("yes | head -n 2000000; echo $((6 * 7)) flooded");
    browser.sees(SCREEN, &["42 flooded"]);
    enter("exit 3");
    browser.sees("[role=status]", &["The command exited with 3"]);

    browser.click("Run greet");
    browser.sees("dialog", &["Run greet in main?", "from an action"]);
    agree(browser, "Run");
    browser.sees(SCREEN, &["from an action"]);
    browser.click("Connect");
    browser.sees("[role=status]", &["Running /bin/sh in main"]);
    browser.click("tasks");
    until("the connection to end with its tab", || browser.run("return socket.readyState") == 3);
}

/// Each case is output for a screen of 6 columns and 3 rows, with `^` for Escape, and the lines that
/// result, those that have scrolled off included.
pub fn control_codes_have_their_effects(browser: &Browser) {
    let cases = [
        ("abcdef\r\ng", "abcdef|g|"),
        ("abcdefg", "abcdef|g|"),
        ("^[?7labcdefg", "abcdeg||"),
        ("1\r\n2\r\n3\r\n4", "1|2|3|4"),
        ("abc\u{8}\u{8}X\tY", "aXc  Y||"),
        ("abc^[2D^[K^[2;3Hx^[Ay", "a  y|  x|"),
        ("abc\r\ndef\r\nghi^[2;2H^[J", "abc|d|"),
        ("abc\r\ndef\r\nghi^[2;2H^[1J", "|  f|ghi"),
        ("abcd\r^[2P^[@", " cd||"),
        ("1\r\n2\r\n3^[H^[L", "|1|2"),
        ("1\r\n2\r\n3^[H^[M", "2|3|"),
        ("1\r\n2\r\n3^[2;3r^[3H\n4", "1|3|4"),
        ("1\r\n2^[H^M0", "0|1|2"),
        ("sh^[?1049h^[Hvi^[?1049l!", "sh!||"),
        ("a^7^[3;1Hb^8c", "ac||b"),
        ("^]0;title\u{7}^Pdata^\\^[>4;2m^[38;5;1mok", "ok||"),
        ("^(0lqk^(Bq^[2b", "┌─┐qqq||"),
        ("abcde日e\u{301}", "abcde|日e\u{301}|"),
        ("^[999999999;999999999Hx^[999999999S^[999999999@", "||"),
    ];
    let outputs = json!(cases.map(|(output, _)| output.replace('^', "\u{1b}")));
    // Output can be cut anywhere on its way.
    for pieces in ["[output]", "[...output]"] {
        let screens = browser.run(&format!(
            "const {{ Emulator }} = await import('/ui/files/terminal/emulator.js');
             return {outputs}.map((output) => {{
               const emulator = new Emulator(6, 3, () => {{}});
               for (const piece of {pieces}) emulator.write(piece);
               const lines = [...emulator.grid.history, ...emulator.grid.lines];
               return lines.map((it) => it.cells.map((cell) => cell.text).join('').trimEnd()).join('|');
             }})"
        ));
        assert_eq!(screens, json!(cases.map(|(_, screen)| screen)), "as {pieces}");
    }
}
