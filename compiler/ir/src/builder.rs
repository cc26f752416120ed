//! Appends instructions to a function.

use crate::*;

/// Builds a function's body, block by block and in any order. It folds nothing.
pub struct Builder {
    pub func: Function,
    /// Where instructions go.
    pub block: Block,
    /// Given to each instruction.
    pub loc: Loc,
}

impl Builder {
    /// Starts at the entry of a function that has no body yet.
    pub fn new(mut func: Function) -> Self {
        let block = func.add_block();
        for ty in func.params.clone() {
            func.add_param(block, ty);
        }
        Self { func, block, loc: Loc::default() }
    }

    /// Turns variables into SSA values and empties unreachable blocks.
    pub fn finish(mut self) -> Function {
        ssa::construct(&mut self.func);
        self.func
    }

    pub fn param(&self, index: usize) -> Value {
        self.func.blocks[Function::ENTRY].params[index]
    }

    pub fn ty(&self, value: Value) -> Type {
        self.func.ty(value)
    }

    pub fn new_block(&mut self) -> Block {
        self.func.add_block()
    }

    pub fn switch_to(&mut self, block: Block) {
        self.block = block;
    }

    pub fn emit(&mut self, op: Op, ty: Type, args: &[Value]) -> Value {
        self.func.append(self.block, Inst { loc: self.loc, ..Inst::new(op, ty, args) })
    }

    pub fn constant(&mut self, ty: Type, bits: u64) -> Value {
        self.func.constant(ty, bits)
    }

    /// `number` rounded to `ty`, in every lane.
    pub fn float(&mut self, ty: Type, number: f64) -> Value {
        let single = u64::from((number as f32).to_bits());
        self.constant(ty, if ty.scalar == Scalar::F32 { single } else { number.to_bits() })
    }

    pub fn unary(&mut self, op: UnOp, value: Value) -> Value {
        self.emit(Op::Unary(op), self.ty(value), &[value])
    }

    pub fn binary(&mut self, op: BinOp, a: Value, b: Value) -> Value {
        self.emit(Op::Binary(op), self.ty(a), &[a, b])
    }

    /// Signed arithmetic whose overflow the source leaves undefined; see [`Inst::no_wrap`].
    pub fn binary_no_wrap(&mut self, op: BinOp, a: Value, b: Value) -> Value {
        let value = self.binary(op, a, b);
        self.func.values[value].no_wrap = true;
        value
    }

    pub fn icmp(&mut self, cond: IntCond, a: Value, b: Value) -> Value {
        self.emit(Op::ICmp(cond), self.ty(a).with_scalar(Scalar::Bool), &[a, b])
    }

    pub fn fcmp(&mut self, cond: FloatCond, a: Value, b: Value) -> Value {
        self.emit(Op::FCmp(cond), self.ty(a).with_scalar(Scalar::Bool), &[a, b])
    }

    pub fn select(&mut self, condition: Value, if_true: Value, if_false: Value) -> Value {
        self.emit(Op::Select, self.ty(if_true), &[condition, if_true, if_false])
    }

    pub fn cast(&mut self, op: CastOp, to: Type, value: Value) -> Value {
        self.emit(Op::Cast(op), to, &[value])
    }

    /// Truncates or extends each lane, or does nothing.
    pub fn resize_int(&mut self, value: Value, to: Scalar, signed: bool) -> Value {
        let from = self.ty(value);
        let op = match to.bits().cmp(&from.scalar.bits()) {
            std::cmp::Ordering::Equal => return value,
            std::cmp::Ordering::Less => CastOp::Trunc,
            std::cmp::Ordering::Greater if signed => CastOp::SExt,
            std::cmp::Ordering::Greater => CastOp::ZExt,
        };
        self.cast(op, from.with_scalar(to), value)
    }

    pub fn ptr_add(&mut self, pointer: Value, bytes: Value) -> Value {
        self.emit(Op::PtrAdd, self.ty(pointer), &[pointer, bytes])
    }

    pub fn ptr_offset(&mut self, pointer: Value, bytes: i64) -> Value {
        if bytes == 0 {
            return pointer;
        }
        let bytes = self.constant(Type::I64, bytes as u64);
        self.ptr_add(pointer, bytes)
    }

    pub fn splat(&mut self, scalar: Value, lanes: u8) -> Value {
        if lanes == 1 {
            scalar
        } else {
            self.emit(Op::Splat, self.ty(scalar).with_lanes(lanes), &[scalar])
        }
    }

    /// A vector of these lanes; one lane is its own result.
    pub fn build(&mut self, lanes: &[Value]) -> Value {
        match *lanes {
            [only] => only,
            _ => self.emit(Op::Build, self.ty(lanes[0]).with_lanes(lanes.len() as u8), lanes),
        }
    }

    /// One lane of a vector; a scalar is its own lane.
    pub fn extract(&mut self, vector: Value, lane: u8) -> Value {
        let ty = self.ty(vector);
        if ty.is_vector() { self.emit(Op::Extract(lane), ty.lane(), &[vector]) } else { vector }
    }

    pub fn insert(&mut self, vector: Value, lane: u8, scalar: Value) -> Value {
        self.emit(Op::Insert(lane), self.ty(vector), &[vector, scalar])
    }

    pub fn shuffle(&mut self, a: Value, b: Value, lanes: &[u8]) -> Value {
        let mut picks = [0; MAX_LANES];
        picks[..lanes.len()].copy_from_slice(lanes);
        self.emit(Op::Shuffle(picks), self.ty(a).with_lanes(lanes.len() as u8), &[a, b])
    }

    pub fn new_slot(&mut self, name: impl Into<String>, size: u32, align: u32) -> Slot {
        self.func.slots.push(SlotData { name: name.into(), size, align })
    }

    pub fn slot_addr(&mut self, slot: Slot) -> Value {
        self.emit(Op::SlotAddr(slot), Type::PTR, &[])
    }

    pub fn load(&mut self, ty: Type, pointer: Value, access: Access) -> Value {
        self.emit(Op::Load(access), ty, &[pointer])
    }

    pub fn store(&mut self, pointer: Value, value: Value, access: Access) {
        self.emit(Op::Store(access), Type::VOID, &[pointer, value]);
    }

    /// A variable whose address is never taken. Reading it before any write gives any value.
    pub fn new_var(&mut self, ty: Type) -> Var {
        self.func.vars.push(ty)
    }

    pub fn get(&mut self, var: Var) -> Value {
        self.emit(Op::GetVar(var), self.func.vars[var], &[])
    }

    pub fn set(&mut self, var: Var, value: Value) {
        self.emit(Op::SetVar(var), Type::VOID, &[value]);
    }

    pub fn terminate(&mut self, terminator: Terminator) {
        self.func.blocks[self.block].terminator = terminator;
    }

    pub fn jump(&mut self, to: impl Into<Edge>) {
        self.terminate(Terminator::Jump(to.into()));
    }

    pub fn branch(
        &mut self,
        condition: Value,
        if_true: impl Into<Edge>,
        if_false: impl Into<Edge>,
    ) {
        self.terminate(Terminator::Branch(condition, [if_true.into(), if_false.into()]));
    }

    pub fn ret(&mut self, value: Option<Value>) {
        self.terminate(Terminator::Return(value));
    }

    /// Ends the block with a binary search for `value` among the distinct `cases`.
    pub fn switch(&mut self, value: Value, cases: &[(u64, Block)], default: Block) {
        let mask = self.ty(value).scalar.mask();
        let mut cases: Vec<_> = cases.iter().map(|&(key, block)| (key & mask, block)).collect();
        cases.sort_unstable();
        self.search(value, &cases, default);
    }

    fn search(&mut self, value: Value, cases: &[(u64, Block)], default: Block) {
        const FEW: usize = 3;
        let ty = self.ty(value);
        if cases.len() <= FEW {
            for &(key, target) in cases {
                let key = self.constant(ty, key);
                let (found, next) = (self.icmp(IntCond::Eq, value, key), self.new_block());
                self.branch(found, target, next);
                self.switch_to(next);
            }
            return self.jump(default);
        }
        let (low, high) = cases.split_at(cases.len() / 2);
        let pivot = self.constant(ty, high[0].0);
        let is_low = self.icmp(IntCond::Ult, value, pivot);
        let blocks = [self.new_block(), self.new_block()];
        self.branch(is_low, blocks[0], blocks[1]);
        for (block, half) in blocks.into_iter().zip([low, high]) {
            self.switch_to(block);
            self.search(value, half, default);
        }
    }
}
