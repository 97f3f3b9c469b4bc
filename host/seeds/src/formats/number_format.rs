//! A worksheet's number formats that show a number as a code: `00000` for a postcode, or
//! `(###) ###-####` for a phone number. Any other format dresses a quantity, which stays a number.

/// A sheet shows at most 15 digits.
const LARGEST: f64 = 1e15;

pub(super) struct CodeFormat {
    /// The first whose condition holds is used.
    sections: Vec<Section>,
}

#[derive(Default)]
struct Section {
    /// The comparison and the number in a condition such as `[<=99999]`.
    condition: Option<(String, f64)>,
    parts: Vec<Part>,
    is_quantity: bool,
}

#[derive(Clone, Copy, PartialEq)]
enum Part {
    /// `0`: a digit, or a zero in its absence.
    Padded,
    /// `#`: a digit, if there is one.
    Optional,
    Literal(char),
}

impl CodeFormat {
    pub(super) fn parse(format: &str) -> Option<Self> {
        let mut sections = vec![Section::default()];
        let mut chars = format.chars();
        while let Some(next) = chars.next() {
            let section = sections.last_mut()?;
            match next {
                ';' => sections.push(Section::default()),
                '0' => section.parts.push(Part::Padded),
                '#' => section.parts.push(Part::Optional),
                '\\' => section.parts.extend(chars.next().map(Part::Literal)),
                '"' => {
                    let quoted = chars.by_ref().take_while(|c| *c != '"');
                    section.parts.extend(quoted.map(Part::Literal));
                }
                // These two only align the cell, with a gap or a filling.
                '_' | '*' => drop(chars.next()),
                '[' => {
                    let inside: String = chars.by_ref().take_while(|c| *c != ']').collect();
                    let number = inside.trim_start_matches(['<', '=', '>']);
                    let comparison = &inside[..inside.len() - number.len()];
                    if !comparison.is_empty() {
                        section.condition = Some((comparison.into(), number.trim().parse().ok()?));
                    }
                    section.is_quantity |= inside.starts_with('$') && !inside.starts_with("$-");
                }
                '-' | '+' | '(' | ')' | ' ' | ':' | '1'..='9' => {
                    section.parts.push(Part::Literal(next))
                }
                _ => section.is_quantity = true,
            }
        }
        sections
            .iter()
            .any(Section::is_code)
            .then_some(Self { sections })
    }

    /// `None` for a number that the format would round, or show as a quantity.
    pub(super) fn show(&self, number: f64) -> Option<String> {
        let section = self
            .sections
            .iter()
            .find(|section| section.applies_to(number))?;
        let is_whole = number.fract() == 0.0 && (0.0..LARGEST).contains(&number);
        (is_whole && section.is_code()).then(|| section.show(number as u64))
    }
}

impl Section {
    fn applies_to(&self, number: f64) -> bool {
        self.condition.as_ref().is_none_or(|(comparison, bound)| {
            comparison.contains('<') && number < *bound
                || comparison.contains('=') && number == *bound
                || comparison.contains('>') && number > *bound
        })
    }

    /// Whether it pads with zeros, or puts more than a space between digits.
    fn is_code(&self) -> bool {
        let is_digit = |part: &Part| !matches!(part, Part::Literal(_));
        let (Some(first), Some(last)) = (
            self.parts.iter().position(is_digit),
            self.parts.iter().rposition(is_digit),
        ) else {
            return false;
        };
        let digits = &self.parts[first..=last];
        let pads = digits.iter().filter(|part| **part == Part::Padded).count() > 1;
        let splits = digits
            .iter()
            .any(|part| matches!(part, Part::Literal(c) if !c.is_whitespace()));
        !self.is_quantity && (pads || splits)
    }

    /// Fills the places from the right. The first takes the digits that are left over.
    fn show(&self, mut number: u64) -> String {
        let first = self
            .parts
            .iter()
            .position(|part| !matches!(part, Part::Literal(_)));
        let mut reversed = Vec::new();
        for (index, part) in self.parts.iter().enumerate().rev() {
            match part {
                Part::Literal(literal) => reversed.push(*literal),
                Part::Optional if number == 0 => {}
                Part::Padded | Part::Optional => loop {
                    reversed.push(char::from(b'0' + (number % 10) as u8));
                    number /= 10;
                    if number == 0 || Some(index) != first {
                        break;
                    }
                },
            }
        }
        reversed.iter().rev().collect::<String>().trim().into()
    }
}
