//! Expression trees. Both syntaxes produce these.

use std::sync::Arc;

use crate::{Diagnostic, Span};

#[derive(Clone, Debug, PartialEq)]
pub struct Ident {
    pub name: Arc<str>,
    pub span: Span,
}

/// An expression. No two variables or calls in one file start at the same offset, so a span
/// identifies each.
#[derive(Clone, Debug, PartialEq)]
pub struct Expr {
    pub kind: ExprKind,
    pub span: Span,
}

#[derive(Clone, Debug, PartialEq)]
pub enum ExprKind {
    Null,
    Bool(bool),
    /// The digits as written, without a sign.
    Number(Arc<str>),
    /// A string with no interpolation or directive, escapes resolved.
    String(Arc<str>),
    /// A string built from parts, with strip markers and heredoc indentation already applied.
    Template(Vec<TemplatePart>),
    /// `"${x}"`, which yields `x` itself and not a string.
    Wrapped(Box<Expr>),
    Variable(Arc<str>),
    /// `base.a[0].*.b`. The base is never itself an `Access`.
    Access {
        base: Box<Expr>,
        steps: Vec<Step>,
    },
    /// The name holds any namespace: `provider::time::rfc3339_parse`.
    Call {
        name: Ident,
        args: Vec<Expr>,
        expand_last: bool,
    },
    Unary {
        op: UnaryOp,
        operand: Box<Expr>,
    },
    Binary {
        op: BinaryOp,
        left: Box<Expr>,
        right: Box<Expr>,
    },
    Conditional {
        condition: Box<Expr>,
        then: Box<Expr>,
        otherwise: Box<Expr>,
    },
    Tuple(Vec<Expr>),
    /// Keys and values. A key written as a bare name is a `String`.
    Object(Vec<(Expr, Expr)>),
    For(Box<ForExpr>),
    Parens(Box<Expr>),
    /// Stands for text whose error has been reported.
    Invalid,
    /// A part of a JSON value that cannot be read in the way that was asked for. Its error has not
    /// been reported: evaluating it must do so.
    Malformed(Diagnostic),
}

#[derive(Clone, Debug, PartialEq)]
pub struct Step {
    pub kind: StepKind,
    pub span: Span,
}

#[derive(Clone, Debug, PartialEq)]
pub enum StepKind {
    Attr(Arc<str>),
    /// `[key]`, and the legacy `.0`.
    Index(Expr),
    /// `[*]` or `.*`, with the steps that it applies to each element.
    Splat(Vec<Step>),
}

#[derive(Clone, Debug, PartialEq)]
pub enum TemplatePart {
    Literal(Arc<str>),
    Interpolation(Expr),
    If {
        condition: Expr,
        then: Vec<TemplatePart>,
        otherwise: Vec<TemplatePart>,
        span: Span,
    },
    For {
        key_name: Option<Ident>,
        value_name: Ident,
        collection: Expr,
        body: Vec<TemplatePart>,
        span: Span,
    },
}

#[derive(Clone, Debug, PartialEq)]
pub struct ForExpr {
    pub key_name: Option<Ident>,
    pub value_name: Ident,
    pub collection: Expr,
    /// Present when the result is an object.
    pub key: Option<Expr>,
    pub value: Expr,
    /// Whether the value is followed by `...`.
    pub grouped: bool,
    pub condition: Option<Expr>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum UnaryOp {
    Negate,
    Not,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum BinaryOp {
    Or,
    And,
    Equal,
    NotEqual,
    Less,
    LessOrEqual,
    Greater,
    GreaterOrEqual,
    Add,
    Subtract,
    Multiply,
    Divide,
    Modulo,
}
