//! Judges the name of a flag, variable, key or header by its parts.

use super::words::is_listed;

/// What a name says about its value.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Secrecy {
    Public,
    /// It is a secret if it looks random, as after `--use_wandb` or `--tokens`.
    Possible,
    /// It is a secret unless it is made of ordinary words, as after `--model-key`.
    Likely,
    Secret,
}

/// These mean a secret wherever they stand, even run together as in `PGPASSWORD`.
const SECRET_ENDINGS: &str = "secret secrets password passwords passwd passphrase passcode apikey \
    apikeys accesscode accesskey secretkey privatekey authkey \
    credential credentials creds authorization authtoken accesstoken apitoken hftoken requirepass \
    masterauth sshpass storepass keypass dbpass pincode pinnumber pinvalue userpin sopin adminpin \
    mfacode otpcode totpcode tokencode authcode securitycode verificationcode recoverycode \
    unlockcode seedphrase recoveryphrase mnemonic";
/// These mean a secret as the last part, unless a part of `SETTINGS` comes just before.
const SECRET_LAST_PARTS: &str = "key token pass pwd pw pswd psw psk auth pat sig signature cookie \
    cookies bearer jwt otp totp cred sas pin puk mfa passin passout";
/// Before `pin`, these show that something is fixed in place: `--cpu-pin 0-7`.
const PINNED: &str = "cpu cpus vcpu core cores thread threads process proc rank worker numa gpu gpus \
    mem memory dataloader version dependency deps gpio led no";
/// Before `key` or `token`, these show a credential.
const CREDENTIAL_KINDS: &str = "api access auth private secret bearer refresh session account \
    license master admin encryption signing client app bot oauth hub";
/// Services whose key people pass under the service's bare name.
const SERVICES: &str = "wandb hf huggingface openai anthropic comet neptune clearml mlflow kaggle \
    ngc github gitlab slack cohere mistral gemini groq replicate roboflow swanlab aws azure ngrok";
/// Other parts of names whose value is at times a secret.
const HINTS: &str = "keys tokens login session sessionid sid license salt webhook api oauth ak sk";
/// Before `token`, `key` or `pass`, these show a model's or a data set's setting: `--eos-token`.
const SETTINGS: &str = "eos bos eot eod eoi boi pad padding unk mask sep cls stop start end max min \
    num per no sort input output label text prompt image img video audio metric forward backward \
    first last next special class placeholder initializer blank think reasoning single multi two \
    public pub ask sos n top split total context new rng prng seed tokenizer";
/// Before `key`, these usually show the name of a field: `--reward-key score`.
const FIELDS: &str = "data dataset json content column field feature target source src tgt question \
    answer response completion message messages chosen rejected caption obs observation action \
    reward loss state dict model checkpoint ckpt primary foreign partition group join index split \
    batch layer cond stage monitor config task object s3 type";
/// As the last part, these show that the value only describes a secret: `--password-file`.
const DESCRIPTIONS: &str = "env var type kind mode method format scheme provider backend stdin \
    prompt header field url uri endpoint host port user username length len size count limit \
    ttl timeout expiry expires lifetime required enabled source helper store manager ref arn \
    version region rate ratio prob weight dim bits scope policy";
/// As the last part, these show a value that is public however random it looks.
const IDENTIFIERS: &str = "id ids name file path dir revision rev commit hash sha digest checksum \
    run project entity group tag tags branch repo model cache";
/// As the last part, these show a value that may be written `owner/name@revision`.
const ARTIFACTS: &str = "model models pretrained tokenizer adapter lora weights checkpoint ckpt resume \
    dataset image repo package kernel file path dir out output";
/// As the last part, these change nothing: `--token-value`, `TOKEN_PROD`.
const NEUTRAL_ENDINGS: &str = "value val str string prod dev";

pub fn judge(name: &str) -> Secrecy {
    let mut parts = parts(name);
    while parts.last().is_some_and(|part| is_listed(NEUTRAL_ENDINGS, part)) {
        parts.pop();
    }
    let Some((last, earlier)) = parts.split_last() else { return Secrecy::Public };
    let before_last = earlier.last().map_or("", String::as_str);
    let joined = parts.concat();
    if joined.ends_with("accesskeyid") || joined.ends_with("passwordhash") {
        return Secrecy::Secret;
    }
    if is_listed(IDENTIFIERS, last) || (before_last, last.as_str()) == ("cache", "key") {
        return Secrecy::Public;
    }
    if is_secret_word(last) || is_secret_word(&joined) {
        return Secrecy::Secret;
    }
    if is_listed(SECRET_LAST_PARTS, last) || last.ends_with("token") {
        return match last.as_str() {
            "key" | "token" | "pass" if is_listed(SETTINGS, before_last) => Secrecy::Possible,
            "pin" if is_listed(PINNED, before_last) => Secrecy::Public,
            "key" if is_listed(FIELDS, before_last) => Secrecy::Likely,
            "token" if is_listed("instance trigger", before_last) => Secrecy::Likely,
            _ => Secrecy::Secret,
        };
    }
    let names_credential = earlier.iter().any(|part| is_secret_word(part))
        || parts.windows(2).any(|pair| is_credential(&pair[0], &pair[1]))
        || is_listed("key token", before_last) && is_listed(SERVICES, last);
    if names_credential && !is_listed(DESCRIPTIONS, last) {
        return Secrecy::Secret;
    }
    let is_hint = |part: &String| {
        // At the start of `--pin-memory`, it is a verb.
        let is_secret_elsewhere = is_listed(SECRET_LAST_PARTS, part) && part != "pin";
        part.ends_with("key") || is_secret_elsewhere || is_listed(HINTS, part)
    };
    if is_listed(SERVICES, last) || parts.iter().any(is_hint) {
        Secrecy::Possible
    } else {
        Secrecy::Public
    }
}

/// Whether its value is a model, an image, a file or the like.
pub fn names_artifact(name: &str) -> bool {
    let parts = parts(name);
    parts.last().is_some_and(|last| is_listed(ARTIFACTS, last))
}

/// Whether it has several parts, and so is no word of a sentence.
pub fn is_compound(name: &str) -> bool {
    parts(name).len() > 1
}

/// Whether a flag of this name may take several secrets, as vLLM's `--api-key` does.
pub fn takes_several(name: &str) -> bool {
    let name = parts(name).concat();
    name.ends_with("apikey") || name.ends_with('s')
}

fn is_secret_word(part: &str) -> bool {
    SECRET_ENDINGS.split_ascii_whitespace().any(|ending| part.ends_with(ending))
        || part.strip_suffix("key").is_some_and(|kind| is_credential(kind, "key"))
}

fn is_credential(kind: &str, noun: &str) -> bool {
    is_listed("key keys token tokens", noun)
        && (is_listed(CREDENTIAL_KINDS, kind) || is_listed(SERVICES, kind))
}

/// `--wandbAPIKey_2` has the parts `wandb`, `api` and `key`.
fn parts(name: &str) -> Vec<String> {
    let mut parts = Vec::new();
    for run in name.split(|c: char| !c.is_ascii_alphanumeric()) {
        let bytes = run.as_bytes();
        let starts_part = |at: usize| {
            let lower_follows =
                bytes.get(at + 1).is_some_and(|b| b.is_ascii_lowercase() && *b != b's');
            bytes[at].is_ascii_uppercase() && (!bytes[at - 1].is_ascii_uppercase() || lower_follows)
        };
        let mut start = 0;
        for end in 1..=run.len() {
            if end == run.len() || starts_part(end) {
                parts.push(without_number(&run[start..end]).to_ascii_lowercase());
                start = end;
            }
        }
    }
    parts.retain(|part| !part.is_empty());
    parts
}

fn without_number(part: &str) -> &str {
    if part.eq_ignore_ascii_case("s3") { part } else { part.trim_end_matches(char::is_numeric) }
}
