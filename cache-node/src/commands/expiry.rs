//! Setting and reading when keys expire.

use ringcache_store::Millis;

use super::{Call, Error, integer, is_word, keyword, quoted};

/// The ways in which commands write a moment.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Time {
    InSeconds,
    InMillis,
    AtSeconds,
    AtMillis,
}

impl Time {
    #[inline(always)]
    pub fn of_option(word: &[u8]) -> Option<Self> {
        match word {
            _ if is_word(word, "ex") => Some(Self::InSeconds),
            _ if is_word(word, "px") => Some(Self::InMillis),
            _ if is_word(word, "exat") => Some(Self::AtSeconds),
            _ if is_word(word, "pxat") => Some(Self::AtMillis),
            _ => None,
        }
    }

    /// For the commands that refuse an amount of zero or less.
    #[inline]
    pub fn positive_expiry(
        self,
        amount: &[u8],
        now: Millis,
        command: &str,
    ) -> Result<Millis, Error> {
        let amount = integer(amount)?;
        self.expiry(amount, now).filter(|_| amount > 0).ok_or_else(|| invalid(command))
    }

    /// `None` on overflow.
    #[inline]
    fn expiry(self, amount: i64, now: Millis) -> Option<Millis> {
        let (origin, unit) = self.scale(now);
        let moment = amount.checked_mul(unit as i64)?.checked_add_unsigned(origin)?;
        Some(moment.try_into().unwrap_or(0))
    }

    /// Where it counts from, and in steps of how many milliseconds.
    #[inline]
    fn scale(self, now: Millis) -> (Millis, Millis) {
        match self {
            Self::InSeconds => (now, 1000),
            Self::InMillis => (now, 1),
            Self::AtSeconds => (0, 1000),
            Self::AtMillis => (0, 1),
        }
    }
}

#[cold]
fn invalid(command: &str) -> Error {
    format!("ERR invalid expire time in '{command}' command").into()
}

pub fn expire(call: &mut Call, time: Time, name: &str) -> Result<(), Error> {
    let [mut nx, mut xx, mut gt, mut lt] = [false; 4];
    for option in call.args.from(3) {
        match &*keyword(option) {
            b"nx" => nx = true,
            b"xx" => xx = true,
            b"gt" => gt = true,
            b"lt" => lt = true,
            _ => return Err(format!("ERR Unsupported option {}", quoted(option)).into()),
        }
    }
    if nx && (xx || gt || lt) {
        return Err("ERR NX and XX, GT or LT options at the same time are not compatible".into());
    }
    if gt && lt {
        return Err("ERR GT and LT options at the same time are not compatible".into());
    }
    let new =
        time.expiry(integer(call.args.at(2))?, call.store.now()).ok_or_else(|| invalid(name))?;
    let allowed = call.store.peek(call.key()).is_some_and(|item| match item.expiry {
        None => !xx && !gt,
        Some(old) => !nx && (!gt || new > old) && (!lt || new < old),
    });
    if allowed {
        set_or_delete(call, Some(new))?;
    }
    call.reply.integer(allowed.into());
    Ok(())
}

pub fn set_or_delete(call: &mut Call, expiry: Option<Millis>) -> Result<(), Error> {
    if call.has_passed(expiry) {
        call.delete(call.key());
    } else {
        call.store.set_expiry(call.key(), expiry)?;
    }
    Ok(())
}

pub fn persist(call: &mut Call) -> Result<(), Error> {
    let expires = call.store.peek(call.key()).is_some_and(|item| item.expiry.is_some());
    if expires {
        set_or_delete(call, None)?;
    }
    call.reply.integer(expires.into());
    Ok(())
}

pub fn ttl(call: &mut Call, time: Time) -> Result<(), Error> {
    let (origin, unit) = time.scale(call.store.now());
    let answer = match call.store.peek(call.key()).map(|item| item.expiry) {
        None => -2,
        Some(None) => -1,
        Some(Some(expiry)) => ((expiry - origin + unit / 2) / unit) as i64,
    };
    call.reply.integer(answer);
    Ok(())
}
