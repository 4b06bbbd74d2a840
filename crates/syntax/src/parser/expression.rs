//! Expressions, from the loosest binding to the tightest.

use super::{Lines, Parsed, Parser};
use crate::Diagnostic;
use crate::ast::{BinaryOp, Expr, ExprKind, ForExpr, Ident, Step, StepKind, UnaryOp};
use crate::lexer::{Kind, Token};
use crate::limits::{self, MAX_OPERATOR_CHAIN};

impl Parser<'_> {
    pub(super) fn expression(&mut self) -> Parsed<Expr> {
        let condition = self.binary(0)?;
        if self.eat(Kind::Question) {
            self.nested(|parser| parser.conditional(condition))
        } else {
            Ok(condition)
        }
    }

    fn conditional(&mut self, condition: Expr) -> Parsed<Expr> {
        let then = Box::new(self.expression()?);
        self.expect(Kind::Colon, "\":\" and the result for a false condition")?;
        let otherwise = Box::new(self.expression()?);
        let span = condition.span.to(otherwise.span);
        let condition = Box::new(condition);
        Ok(Expr { kind: ExprKind::Conditional { condition, then, otherwise }, span })
    }

    /// Parses operators whose precedence is above `floor`, grouping them to the left.
    fn binary(&mut self, floor: u8) -> Parsed<Expr> {
        let outer_chain = std::mem::take(&mut self.chain);
        let mut left = self.operand()?;
        while let Some((op, precedence)) = binary_operator(self.peek().kind)
            && precedence > floor
        {
            let operator = self.take();
            let right = Box::new(self.binary(precedence)?);
            self.chain += 1;
            if self.chain > MAX_OPERATOR_CHAIN {
                return Err(limits::chain_too_long(self.span(operator)));
            }
            let span = left.span.to(right.span);
            left = Expr { kind: ExprKind::Binary { op, left: Box::new(left), right }, span };
        }
        self.chain = self.chain.max(outer_chain);
        Ok(left)
    }

    fn operand(&mut self) -> Parsed<Expr> {
        let first = self.peek();
        let kind = match first.kind {
            Kind::Minus => self.unary(UnaryOp::Negate)?,
            Kind::Bang => self.unary(UnaryOp::Not)?,
            _ => {
                let base = Expr { kind: self.term()?, span: self.span_from(first) };
                let steps = self.steps()?;
                if steps.is_empty() {
                    return Ok(base);
                }
                ExprKind::Access { base: Box::new(base), steps }
            }
        };
        Ok(Expr { kind, span: self.span_from(first) })
    }

    fn unary(&mut self, op: UnaryOp) -> Parsed<ExprKind> {
        self.take();
        Ok(ExprKind::Unary { op, operand: Box::new(self.nested(Self::operand)?) })
    }

    fn term(&mut self) -> Parsed<ExprKind> {
        match self.peek().kind {
            Kind::Number => self.number(),
            Kind::Name => self.variable_or_call(),
            Kind::OpenQuote | Kind::OpenHeredoc => self.quoted().map(|expr| expr.kind),
            Kind::OpenParen => self
                .enclosed(Lines::Ignored, "\")\"", Self::expression)
                .map(|inner| ExprKind::Parens(Box::new(inner))),
            Kind::OpenBracket => self.enclosed(Lines::Ignored, "\",\" or \"]\"", Self::tuple),
            Kind::OpenBrace => {
                self.enclosed(Lines::Significant, "\",\", a new line or \"}\"", Self::object)
            }
            Kind::Newline | Kind::LineComment => Err(self
                .unexpected("an expression")
                .hint("To continue an expression on the next line, put it in parentheses.")),
            _ => Err(self.unexpected("an expression")),
        }
    }

    fn number(&mut self) -> Parsed<ExprKind> {
        let token = self.take();
        let text = token.text(self.text);
        let (mantissa, exponent) = text.split_once(['e', 'E']).unwrap_or((text, ""));
        if mantissa.matches('.').count() > 1 || exponent.contains(['.', 'e', 'E']) {
            return Err(Diagnostic::error("Invalid number")
                .at(self.span(token))
                .detail("A number has at most one decimal point, and then at most one exponent.")
                .hint("A version or an address is a string: put it in quotes."));
        }
        Ok(ExprKind::Number(text.into()))
    }

    fn variable_or_call(&mut self) -> Parsed<ExprKind> {
        let first = self.take();
        if matches!(self.peek().kind, Kind::OpenParen | Kind::DoubleColon) {
            return self.call(first);
        }
        Ok(match first.text(self.text) {
            "null" => ExprKind::Null,
            "true" => ExprKind::Bool(true),
            "false" => ExprKind::Bool(false),
            name => ExprKind::Variable(name.into()),
        })
    }

    fn call(&mut self, first: Token) -> Parsed<ExprKind> {
        let mut name = first.text(self.text).to_owned();
        while self.eat(Kind::DoubleColon) {
            name += "::";
            name += self.expect(Kind::Name, "a name after \"::\"")?.text(self.text);
        }
        let name = Ident { name: name.into(), span: self.span_from(first) };
        if !self.at(Kind::OpenParen) {
            return Err(self.unexpected("\"(\" after the function's name"));
        }
        self.enclosed(Lines::Ignored, "\",\" or \")\"", |parser| {
            let mut args = Vec::new();
            let open_ended = parser.elements(Kind::CloseParen, &mut args)?;
            let expand_last = open_ended && parser.eat(Kind::Ellipsis);
            if expand_last && !parser.at(Kind::CloseParen) {
                return Err(parser.unexpected("\")\" after \"...\""));
            }
            Ok(ExprKind::Call { name, args, expand_last })
        })
    }

    /// Parses expressions between commas. Says whether it stopped right after an expression.
    fn elements(&mut self, closer: Kind, elements: &mut Vec<Expr>) -> Parsed<bool> {
        while !self.at(closer) && !self.at(Kind::End) {
            elements.push(self.expression()?);
            if !self.eat(Kind::Comma) {
                return Ok(true);
            }
        }
        Ok(false)
    }

    fn tuple(&mut self) -> Parsed<ExprKind> {
        if self.at_keyword("for") {
            return self.for_expression(Kind::CloseBracket);
        }
        let mut elements = Vec::new();
        self.elements(Kind::CloseBracket, &mut elements)?;
        Ok(ExprKind::Tuple(elements))
    }

    fn object(&mut self) -> Parsed<ExprKind> {
        self.skip_line_breaks();
        if self.at_keyword("for") {
            self.lines = Lines::Ignored;
            return self.for_expression(Kind::CloseBrace);
        }
        let mut entries = Vec::new();
        while !self.at(Kind::CloseBrace) && !self.at(Kind::End) {
            let key = self.expression()?.into_key();
            if !self.eat(Kind::Colon) {
                self.expect(Kind::Assign, "\"=\" after the key")?;
            }
            entries.push((key, self.expression()?));
            if !self.eat(Kind::Comma) && !self.peek().kind.ends_line() {
                break;
            }
            self.skip_line_breaks();
        }
        Ok(ExprKind::Object(entries))
    }

    fn for_expression(&mut self, closer: Kind) -> Parsed<ExprKind> {
        self.take();
        let (key_name, value_name, collection) = self.for_clause()?;
        self.expect(Kind::Colon, "\":\" after the collection")?;
        let mut value = self.expression()?;
        let (mut key, mut grouped) = (None, false);
        if closer == Kind::CloseBrace {
            self.expect(Kind::Arrow, "\"=>\" between the key and the value")?;
            key = Some(std::mem::replace(&mut value, self.expression()?));
            grouped = self.eat(Kind::Ellipsis);
        }
        let condition = if self.eat_keyword("if") { Some(self.expression()?) } else { None };
        match self.peek().kind {
            kind if kind == closer || kind == Kind::End => {}
            Kind::Arrow | Kind::Ellipsis if key.is_none() => {
                let hint = "To build an object, write the \"for\" between braces.";
                return Err(self.unexpected("\"]\"").hint(hint));
            }
            _ => return Err(self.unexpected("the end of the \"for\" expression")),
        }
        let parts = ForExpr { key_name, value_name, collection, key, value, grouped, condition };
        Ok(ExprKind::For(Box::new(parts)))
    }

    /// Parses `key, value in collection`.
    pub(super) fn for_clause(&mut self) -> Parsed<(Option<Ident>, Ident, Expr)> {
        let mut value_name = self.name("a name after \"for\"")?;
        let mut key_name = None;
        if self.eat(Kind::Comma) {
            key_name = Some(std::mem::replace(&mut value_name, self.name("a second name")?));
        }
        if !self.eat_keyword("in") {
            return Err(self.unexpected("\"in\""));
        }
        Ok((key_name, value_name, self.expression()?))
    }

    fn steps(&mut self) -> Parsed<Vec<Step>> {
        let mut steps = Vec::new();
        loop {
            let first = self.peek();
            let kind = match first.kind {
                Kind::OpenBracket => self.bracket_step()?,
                Kind::Dot => {
                    self.take();
                    if self.eat(Kind::Star) { self.legacy_splat()? } else { self.dot_step()? }
                }
                _ => return Ok(steps),
            };
            steps.push(Step { kind, span: self.span_from(first) });
        }
    }

    /// `[key]`, or `[*]`, which applies all later steps to each element.
    fn bracket_step(&mut self) -> Parsed<StepKind> {
        let key = self.enclosed(Lines::Ignored, "\"]\"", |parser| {
            if parser.eat(Kind::Star) { Ok(None) } else { parser.expression().map(Some) }
        })?;
        match key {
            Some(key) => Ok(StepKind::Index(key)),
            None => self.nested(Self::steps).map(StepKind::Splat),
        }
    }

    /// What follows `.*`, which applies only the steps written with a dot to each element.
    fn legacy_splat(&mut self) -> Parsed<StepKind> {
        let mut steps = Vec::new();
        while self.at(Kind::Dot) {
            let dot = self.take();
            if self.at(Kind::Star) {
                let hint = "One \".*\" cannot follow another. Write \"[*]\" instead.";
                return Err(self.unexpected("an attribute name").hint(hint));
            }
            steps.push(Step { kind: self.dot_step()?, span: self.span_from(dot) });
        }
        Ok(StepKind::Splat(steps))
    }

    /// What follows a dot: a name, or a legacy index.
    fn dot_step(&mut self) -> Parsed<StepKind> {
        let token = self.peek();
        if token.kind != Kind::Number {
            return Ok(StepKind::Attr(self.name("an attribute name after \".\"")?.name));
        }
        if token.text(self.text).contains('.') {
            return Err(Diagnostic::error("Invalid index")
                .at(self.span(token))
                .detail("Two indexes written with dots cannot follow each other.")
                .hint("Use brackets, as in [0][1]."));
        }
        Ok(StepKind::Index(Expr { kind: self.number()?, span: self.span(token) }))
    }
}

impl Expr {
    /// As an object's key, a bare name or keyword stands for itself.
    pub(crate) fn into_key(self) -> Expr {
        let name = match self.kind {
            ExprKind::Variable(name) => name,
            ExprKind::Bool(value) => value.to_string().into(),
            ExprKind::Null => "null".into(),
            _ => return self,
        };
        Expr { kind: ExprKind::String(name), span: self.span }
    }
}

/// The operator and its precedence.
fn binary_operator(kind: Kind) -> Option<(BinaryOp, u8)> {
    Some(match kind {
        Kind::Or => (BinaryOp::Or, 1),
        Kind::And => (BinaryOp::And, 2),
        Kind::Equal => (BinaryOp::Equal, 3),
        Kind::NotEqual => (BinaryOp::NotEqual, 3),
        Kind::Less => (BinaryOp::Less, 4),
        Kind::LessOrEqual => (BinaryOp::LessOrEqual, 4),
        Kind::Greater => (BinaryOp::Greater, 4),
        Kind::GreaterOrEqual => (BinaryOp::GreaterOrEqual, 4),
        Kind::Plus => (BinaryOp::Add, 5),
        Kind::Minus => (BinaryOp::Subtract, 5),
        Kind::Star => (BinaryOp::Multiply, 6),
        Kind::Slash => (BinaryOp::Divide, 6),
        Kind::Percent => (BinaryOp::Modulo, 6),
        _ => return None,
    })
}
