//! Seeded values, drawn so that equal and nearly equal ones turn up often.

use rand::prelude::*;

use crate::oracle::{Model, Text};

pub struct Sampler {
    pub rng: StdRng,
    /// Whether a document may repeat a name or use a wrapper's, which ordinary JSON readers cannot follow.
    awkward_names: bool,
}

impl Sampler {
    pub fn new(seed: u64) -> Self {
        Self { rng: StdRng::seed_from_u64(seed), awkward_names: true }
    }

    pub fn with_plain_names(seed: u64) -> Self {
        Self { awkward_names: false, ..Self::new(seed) }
    }

    fn pick<T: Clone>(&mut self, choices: &[T]) -> T {
        choices.choose(&mut self.rng).unwrap().clone()
    }

    pub fn long(&mut self) -> i64 {
        let near = match self.rng.random_range(0..4) {
            0 => self.pick(&[0, 7, 256, 1 << 31, 1 << 53, i64::MAX, 253_402_300_800_000]),
            1 => 1 << self.rng.random_range(0..63),
            _ => self.rng.random::<i64>() >> self.rng.random_range(0..64),
        };
        near.wrapping_mul(self.pick(&[1, -1])).wrapping_add(self.rng.random_range(-1..=1))
    }

    fn double(&mut self) -> f64 {
        let magnitude = match self.rng.random_range(0..5) {
            0 => {
                self.pick(&[0.0, 0.1, 19.99, 1e22, 1e23, 5e-324, f64::MIN_POSITIVE, f64::MAX, f64::INFINITY, f64::NAN])
            }
            1 => f64::from_bits(self.rng.random()),
            2 => f64::from(self.rng.random_range(0..64)) * 2f64.powi(self.rng.random_range(-50..110)),
            3 => f64::from(self.rng.random_range(0..10_000)) / 100.0,
            _ => self.long() as f64,
        };
        if self.rng.random() { -magnitude } else { magnitude }
    }

    /// One number in every type and spelling that comes close to it, and its neighbours.
    pub fn close_numbers(&mut self) -> Vec<Model> {
        let double = self.double();
        let long = if double.abs() < 1e19 { double as i64 } else { self.long() };
        let mut numbers = [double, double.next_up(), double.next_down(), long as f64].map(Model::Double).to_vec();
        numbers.extend([Model::Int(long as i32), Model::Long(long), Model::Long(long.wrapping_add(1))]);
        let mut decimals = vec![(long < 0, u128::from(long.unsigned_abs()), 0)];
        if double.is_finite() {
            for text in [format!("{:e}", double.abs()), format!("{:.33e}", double.abs())] {
                let (digits, exponent) = text.split_once('e').unwrap();
                let digits = digits.replace('.', "");
                let exponent = exponent.parse::<i32>().unwrap() + 1 - digits.len() as i32;
                let (negative, coefficient) = (double.is_sign_negative(), digits.parse::<u128>().unwrap());
                decimals.extend([(negative, coefficient, exponent), (negative, coefficient + 1, exponent)]);
            }
        } else {
            numbers.extend([Model::DecimalNan, Model::DecimalInfinity(double < 0.0)]);
        }
        if self.rng.random_ratio(1, 8) {
            let coefficient = self.pick(&[0, 1, 10, 10u128.pow(33), 10u128.pow(34) - 1]);
            decimals.push((self.rng.random(), coefficient, self.pick(&[-6176, -6175, -400, -40, 40, 400, 6111])));
        }
        for (negative, coefficient, exponent) in decimals {
            for zeros in [0, self.rng.random_range(1..4)] {
                let (coefficient, exponent) = (coefficient * 10u128.pow(zeros), exponent - zeros as i32);
                if coefficient < 10u128.pow(34) && exponent >= -6176 {
                    numbers.push(Model::Decimal(negative, coefficient, exponent));
                }
            }
        }
        numbers
    }

    fn text(&mut self) -> Text {
        const PIECES: [&[u8]; 14] = [
            b"a",
            b"a",
            b"b",
            b"\0",
            b"\x01",
            b"\"",
            b"\\",
            b"\n\t\r\x08\x0C",
            b"\xFF",
            b"\xF0\x9F",
            b"\xEF\xBF\xBD",
            b"\xF0\x9F\x8C\x8A",
            b"\\udcff",
            b"longer than a word",
        ];
        (0..self.rng.random_range(0..4)).flat_map(|_| self.pick(&PIECES)).copied().collect()
    }

    fn c_string(&mut self) -> Text {
        self.text().into_iter().filter(|&byte| byte != 0).collect()
    }

    fn fields(&mut self, depth: u32) -> Vec<(Text, Model)> {
        let field = |index| {
            let name = match (self.awkward_names, self.rng.random_range(0..4)) {
                (false, _) => [self.c_string(), vec![b'0' + index]].concat(),
                (true, 0) => self.pick(&["$oid", "$date", "$minKey", "$symbol", "$code", "$scope", "$ref"]).into(),
                (true, 1) => self.c_string(),
                (true, _) => b"a".to_vec(),
            };
            (name, self.nested(depth + 1))
        };
        (0..3).map(field).collect::<Vec<_>>()[..self.rng.random_range(0..=3)].to_vec()
    }

    pub fn value(&mut self) -> Model {
        self.nested(0)
    }

    fn nested(&mut self, depth: u32) -> Model {
        let id = std::array::from_fn(|_| self.pick(&[0, 0xAB, 0xFF]));
        match self.rng.random_range(0..if depth < 3 { 22 } else { 17 }) {
            0 => self.pick(&[Model::MinKey, Model::MaxKey, Model::Null, Model::Undefined]),
            1 => Model::Boolean(self.rng.random()),
            2 => Model::Int(self.rng.random_range(-2..3)),
            3..=6 => {
                let numbers = self.close_numbers();
                self.pick(&numbers)
            }
            7..=9 => Model::String(self.text()),
            10 => Model::Symbol(self.text()),
            11 => Model::Binary(self.pick(&[0, 2, 4, 0xFF]), vec![id[0]; self.pick(&[0, 1, 4, 16, 254, 255, 256])]),
            12 => Model::ObjectId(id),
            13 => Model::Date(self.long()),
            14 => Model::Timestamp(self.long() as u32, self.long() as u32),
            15 => Model::Regex(self.c_string(), self.pick(&["", "im", "mi", "xsi"]).into()),
            16 if self.rng.random() => Model::DbPointer(self.text(), id),
            16 => Model::Code(self.text()),
            17 => Model::CodeWithScope(self.text(), self.fields(depth)),
            18 | 19 => Model::Document(self.fields(depth)),
            _ => Model::Array(self.fields(depth).into_iter().map(|(_, value)| value).collect()),
        }
    }

    /// Values to compare in pairs: close numbers bare and inside compound values, or any values.
    pub fn group(&mut self) -> Vec<Model> {
        let numbers = self.close_numbers().into_iter();
        match self.rng.random_range(0..4) {
            0 => numbers.collect(),
            1 => {
                let lists = numbers.map(|number| Model::Array(vec![number, Model::Int(self.rng.random_range(0..2))]));
                lists.map(|list| Model::Document(vec![(b"a".to_vec(), list)])).collect()
            }
            _ => (0..30).map(|_| self.value()).collect(),
        }
    }
}
