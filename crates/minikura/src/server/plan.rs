//! From a server's spec to its objects. No I/O.

use crate::{
    Settings,
    forwarding::{SecretRef, Traits},
    helper,
    hosting::{Exposure, GamePod, Java, Probing, Variables, mount},
    names::{Names, word},
    version::{FIRST_WITH_PING, Release, java_for},
};
use crd_types::minikura::{GAME_PORT, MinecraftServer, MinecraftServerSpec, Persistence};
use k8s_openapi::{
    api::core::v1::{ConfigMap, PersistentVolumeClaimSpec, PodTemplateSpec},
    apimachinery::pkg::api::resource::Quantity,
};
use operator_kit::{
    Child, Notes, Problem,
    decode::{InvalidField, given},
    pod::amount,
};
use serde_json::json;

const IMAGE: &str = "itzg/minecraft-server:2026.8.1";
/// The image kills the game this long after telling it to stop, unless `STOP_DURATION` says otherwise.
const STOP_SECONDS: u32 = 60;
const STOP_MARGIN: i64 = 30;

pub struct Plan {
    pub config_map: Child,
    pub service: Child,
    pub template: PodTemplateSpec,
    pub claim: Option<PersistentVolumeClaimSpec>,
}

impl Plan {
    pub fn new(
        server: &MinecraftServer,
        names: &Names,
        secret: Option<&SecretRef>,
        settings: &Settings,
        notes: &mut Notes,
    ) -> Result<Self, Problem> {
        let (spec, traits) = (&server.spec, Traits::of(server));
        let (claim, stop_seconds, probing) = (claim(spec, notes)?, stop_seconds(spec)?, probing(server));
        if probing == Probing::Connect {
            notes.remark("It answers no ping, so Ready means only that its port is open.");
        }
        if traits.is_exposed && traits.is_offline {
            notes.remark("It is exposed and in offline mode, so anybody can join it under any name.");
        }
        let pod = GamePod {
            hosting: &spec.hosting,
            names,
            container: "minecraft",
            stock_image: format!("{IMAGE}-java{}", java_for(&traits.version, traits.jar)),
            task: ["server"].into_iter().chain(secret.map(|_| "--forwarded")).collect(),
            port: GAME_PORT.into(),
            probing,
            env: variables(spec, secret.is_some(), notes).finish(&spec.hosting, notes)?,
            secret,
            mounts: vec![mount("data", helper::DATA)],
            volumes: Vec::from_iter(claim.is_none().then(|| json!({"name": "data", "emptyDir": {}}))),
            grace_seconds: stop_seconds + STOP_MARGIN,
        };
        let template = pod.template(settings, notes)?;
        if claim.is_some()
            && template.spec.as_ref().and_then(|pod| pod.termination_grace_period_seconds)
                <= Some(stop_seconds)
        {
            let why = format!(
                "the world may take {stop_seconds} seconds to save; lower the variable STOP_DURATION instead"
            );
            return Err(InvalidField::new("spec.podTemplate.spec.terminationGracePeriodSeconds", why).into());
        }
        let data = [
            ("server-type", word(spec.type_)),
            ("minecraft-version", spec.minecraft_version.trim().to_owned()),
            ("jar-type", word(spec.jar_type)),
        ];
        let config_map = ConfigMap {
            metadata: names.metadata(&names.config_map()),
            data: Some(data.map(|(key, value)| (key.to_owned(), value)).into()),
            ..ConfigMap::default()
        };
        let exposure = Exposure {
            hosting: &spec.hosting,
            type_: spec.service_type,
            port: spec.listen_port,
            target_port: GAME_PORT.into(),
            usual_policy: None,
        };
        Ok(Self {
            config_map: Child::new(&config_map)?,
            service: exposure.service(&names.base, names, notes)?,
            template,
            claim,
        })
    }
}

pub fn probing(server: &MinecraftServer) -> Probing {
    let is_hidden = Variables::users(&server.spec.hosting, "ENABLE_STATUS")
        .is_some_and(|text| text.eq_ignore_ascii_case("false"));
    let is_ancient =
        Release::parse(&Traits::of(server).version).is_some_and(|release| release < FIRST_WITH_PING);
    if is_hidden || is_ancient { Probing::Connect } else { Probing::Ping }
}

fn variables(spec: &MinecraftServerSpec, is_forwarded: bool, notes: &mut Notes) -> Variables {
    let (mut variables, properties) = (Variables::default(), spec.properties.clone().unwrap_or_default());
    variables.fix("EULA", "TRUE", "running a server accepts the EULA");
    variables.set("TYPE", word(spec.jar_type));
    variables.set("VERSION", given(Some(&spec.minecraft_version)).unwrap_or("LATEST"));
    variables.set("OVERRIDE_SERVER_PROPERTIES", true);
    variables.set("ENABLE_RCON", false);
    variables.set("DIFFICULTY", word(properties.difficulty));
    variables.set("MODE", word(properties.game_mode));
    variables.set("MAX_PLAYERS", properties.max_players);
    variables.set("PVP", properties.pvp);
    // With forwarding, the helper turns it off, and only once that is in place.
    variables.set("ONLINE_MODE", properties.online_mode);
    let motd = properties.motd.map(|motd| motd.replace('\r', "").trim_end_matches('\n').to_owned());
    variables.set_given("MOTD", motd.filter(|motd| !motd.is_empty()));
    variables.set_given("SEED", given(properties.level_seed.as_ref()));
    variables.set_given("LEVEL_TYPE", given(properties.level_type.as_ref()));
    Java::plan(spec.jvm.as_ref(), &spec.hosting, notes).set(&mut variables);
    variables.fix("CREATE_CONSOLE_IN_PIPE", true, "Minikura's console needs it");
    variables.fix("CONSOLE_IN_NAMED_PIPE", helper::CONSOLE, "Minikura's console needs it");
    variables.reserve("SERVER_PORT", "the container's port is always 25565");
    for name in ["UID", "GID"] {
        variables
            .reserve(name, "the pod does not start as root; set its securityContext in spec.podTemplate");
    }
    if is_forwarded {
        for name in ["PAPER_VELOCITY_SECRET", "SERVER_RUNNER"] {
            variables.reserve(name, "the operator sets up forwarding");
        }
    }
    variables
}

fn stop_seconds(spec: &MinecraftServerSpec) -> Result<i64, InvalidField> {
    let seconds = |name: &str, default: u32| {
        let why = "expected a number of seconds as its value, by which the pod's grace period is set";
        let seconds = Variables::users(&spec.hosting, name).map_or(Ok(default), str::parse);
        seconds.map(i64::from).map_err(|_| InvalidField::new(format!("spec.env[name={name}]"), why))
    };
    Ok(seconds("STOP_DURATION", STOP_SECONDS)? + seconds("STOP_SERVER_ANNOUNCE_DELAY", 0)?)
}

fn claim(
    spec: &MinecraftServerSpec,
    notes: &mut Notes,
) -> Result<Option<PersistentVolumeClaimSpec>, Problem> {
    let (size, class) =
        (given(Some(&spec.storage_size)).unwrap_or("1Gi"), given(spec.storage_class_name.as_ref()));
    if spec.type_ == Persistence::Stateless {
        if size != "1Gi" || class.is_some() {
            notes.ignore("spec.storageSize or storageClassName", "a STATELESS server has no claim");
        }
        return Ok(None);
    }
    if amount(&Quantity(size.to_owned())).is_none_or(|bytes| bytes < 1e6) {
        return Err(
            InvalidField::new("spec.storageSize", "expected a size of at least 1M, such as 5Gi").into()
        );
    }
    let spec = json!({"accessModes": ["ReadWriteOnce"], "storageClassName": class, "resources": {"requests": {"storage": size}}});
    Ok(serde_json::from_value(spec)?)
}
