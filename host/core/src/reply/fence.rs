//! Fenced code blocks, as models write them.

const FENCE: &str = "```";

#[derive(Debug, PartialEq, Eq)]
pub struct Fenced<'a> {
    /// The language after the opening backticks, or nothing.
    pub tag: &'a str,
    pub body: &'a str,
}

/// A line's first run of backticks, and what is around it.
struct Mark<'a> {
    before: &'a str,
    length: usize,
    after: &'a str,
}

impl<'a> Mark<'a> {
    fn in_line(line: &'a str) -> Option<Self> {
        let (before, rest) = line.split_at(line.find(FENCE)?);
        let after = rest.trim_start_matches('`');
        Some(Self {
            before: before.trim(),
            length: rest.len() - after.len(),
            after: after.trim(),
        })
    }

    /// The tag, and whatever follows it.
    fn split_tag(&self) -> (&'a str, &'a str) {
        let in_tag = |c: char| c.is_ascii_alphanumeric() || "+#-_".contains(c);
        let rest = self.after.trim_start_matches(in_tag);
        (&self.after[..self.after.len() - rest.len()], rest)
    }
}

struct Open<'a> {
    tag: &'a str,
    length: usize,
    body_start: usize,
    /// Tagged blocks inside the code, such as an example in a docstring.
    inner_blocks: usize,
}

pub fn fenced_blocks(text: &str) -> Vec<Fenced<'_>> {
    let mut blocks = Vec::new();
    let mut open: Option<Open<'_>> = None;
    let mut line_end = 0;
    for line in text.split_inclusive('\n') {
        let line_start = line_end;
        line_end += line.len();
        let Some(mark) = Mark::in_line(line) else {
            continue;
        };
        let (tag, rest) = mark.split_tag();
        match &mut open {
            None => match rest.split_once(FENCE) {
                Some((body, _))
                    if mark.before.is_empty() || !tag.is_empty() && blocks.is_empty() =>
                {
                    blocks.push(Fenced { tag, body });
                }
                None if mark.before.is_empty() || rest.is_empty() => {
                    open = Some(Open {
                        tag,
                        length: mark.length,
                        body_start: line_end,
                        inner_blocks: 0,
                    });
                }
                _ => {}
            },
            Some(block) if !mark.before.is_empty() || mark.length < block.length => {}
            Some(block) if !tag.is_empty() && rest.is_empty() => block.inner_blocks += 1,
            Some(block) if block.inner_blocks > 0 => block.inner_blocks -= 1,
            Some(block) => {
                let body = &text[block.body_start..line_start];
                blocks.push(Fenced {
                    tag: block.tag,
                    body,
                });
                open = None;
            }
        }
    }
    blocks.extend(open.and_then(|block| closed_on_last_line_of_code(&block, text)));
    blocks
}

fn closed_on_last_line_of_code<'a>(block: &Open<'a>, text: &'a str) -> Option<Fenced<'a>> {
    let (body, _) = text[block.body_start..].rsplit_once(FENCE)?;
    let shares_line = !body.trim_end_matches([' ', '`']).ends_with('\n');
    shares_line.then_some(Fenced {
        tag: block.tag,
        body,
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn blocks_are_found_however_a_model_lays_them_out() {
        for (text, expected) in [
            (
                "```py\na\n```\nand\n```\nb\n```",
                &[("py", "a"), ("", "b")][..],
            ),
            ("Here: ```sql\r\na\r\n```. Done", &[("sql", "a")]),
            ("  ```c++ title=x\n  a\n  ```", &[("c++", "a")]),
            ("```json {\"a\": 1}```", &[("json", "{\"a\": 1}")]),
            ("```json\n{}```", &[("json", "{}")]),
            (
                "```py\n'''\n```sh\nls\n```\n'''\n```",
                &[("py", "'''\n```sh\nls\n```\n'''")],
            ),
            ("````md\n```\nx\n```\n````", &[("md", "```\nx\n```")]),
            ("```py\ns = '```'\n```", &[("py", "s = '```'")]),
            (
                "I use a ```py fence.\n```py\na\n```\nRun ```a b``` now",
                &[("py", "a")],
            ),
            ("```py\nnever closed", &[]),
        ] {
            let found: Vec<_> = fenced_blocks(text)
                .iter()
                .map(|b| (b.tag, b.body.trim()))
                .collect();
            assert_eq!(found, expected, "{text}");
        }
    }
}
