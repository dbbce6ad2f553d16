use super::{GameStatus, Hosting, Jvm, ServiceType, default_port, same};
use kube::CustomResource;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// The game server to run.
#[derive(CustomResource, Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[kube(
    group = "minikura.kirameki.cafe",
    version = "v1alpha1",
    kind = "MinecraftServer",
    shortname = "mcs",
    namespaced,
    status = "MinecraftServerStatus",
    category = "deckhand",
    doc = "A Minecraft server. Running one accepts Minecraft's EULA.",
    printcolumn(name = "Type", type_ = "string", json_path = ".spec.type"),
    printcolumn(name = "Version", type_ = "string", json_path = ".status.version"),
    printcolumn(name = "Phase", type_ = "string", json_path = ".status.phase"),
    printcolumn(name = "Ready", type_ = "integer", json_path = ".status.readyReplicas"),
    printcolumn(name = "Players", type_ = "integer", json_path = ".status.playersOnline"),
    printcolumn(name = "Endpoint", type_ = "string", json_path = ".status.endpoint"),
    printcolumn(name = "Age", type_ = "date", json_path = ".metadata.creationTimestamp"),
    printcolumn(
        name = "Status",
        type_ = "string",
        json_path = ".status.conditions[?(@.type==\"Ready\")].message"
    )
)]
#[serde(rename_all = "camelCase")]
pub struct MinecraftServerSpec {
    /// `STATEFUL` keeps the world on a claim. `STATELESS` starts afresh with each pod.
    #[serde(rename = "type")]
    pub type_: Persistence,
    /// False stops the server, and keeps its claim.
    #[serde(default = "yes")]
    pub running: bool,
    /// The server software.
    #[serde(default)]
    pub jar_type: JarType,
    /// The game's version, in quotes. `LATEST` is the newest for a new world, and the world's own afterwards.
    #[serde(default = "latest")]
    pub minecraft_version: String,
    /// The Service's port. The container's is always 25565.
    #[serde(default = "default_port")]
    #[schemars(range(min = 1, max = 65535))]
    pub listen_port: i32,
    /// Any but `ClusterIP` lets players join directly, and keeps proxies from changing the server.
    #[serde(default)]
    pub service_type: ServiceType,
    /// The claim's size. A larger one grows the claim.
    #[serde(default = "one_gibibyte")]
    pub storage_size: String,
    /// The claim's class; the cluster's default if unset.
    pub storage_class_name: Option<String>,
    /// Settings of the game.
    pub properties: Option<Properties>,
    /// Settings of Java.
    pub jvm: Option<Jvm<60>>,
    #[serde(flatten)]
    pub hosting: Hosting,
}

fn yes() -> bool {
    true
}

fn latest() -> String {
    "LATEST".to_owned()
}

fn one_gibibyte() -> String {
    "1Gi".to_owned()
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "UPPERCASE")]
pub enum Persistence {
    Stateful,
    Stateless,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "UPPERCASE")]
pub enum JarType {
    #[default]
    Vanilla,
    Paper,
    Spigot,
    Purpur,
    Fabric,
    Forge,
    Folia,
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Properties {
    /// How hard the game is.
    #[serde(default)]
    pub difficulty: Difficulty,
    /// The mode that players start in.
    #[serde(default)]
    pub game_mode: GameMode,
    /// How many players may be on at once.
    #[serde(default = "same::<20>")]
    #[schemars(range(min = 1))]
    pub max_players: i32,
    /// Whether players can hurt each other.
    #[serde(default = "yes")]
    pub pvp: bool,
    /// False makes the server believe any name that a client claims. Paper behind Velocity does not need that.
    #[serde(default = "yes")]
    pub online_mode: bool,
    /// The text in the server list.
    pub motd: Option<String>,
    /// The seed of a new world.
    pub level_seed: Option<String>,
    /// The generator of a new world, such as `minecraft:flat`.
    pub level_type: Option<String>,
}

impl Default for Properties {
    fn default() -> Self {
        let (difficulty, game_mode, motd, level_seed, level_type) = Default::default();
        Self {
            difficulty,
            game_mode,
            max_players: 20,
            pvp: true,
            online_mode: true,
            motd,
            level_seed,
            level_type,
        }
    }
}

#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "UPPERCASE")]
pub enum Difficulty {
    Peaceful,
    #[default]
    Easy,
    Normal,
    Hard,
}

#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "UPPERCASE")]
pub enum GameMode {
    #[default]
    Survival,
    Creative,
    Adventure,
    Spectator,
}

/// What the operator last saw.
#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
pub struct MinecraftServerStatus {
    #[serde(flatten)]
    pub game: GameStatus,
    /// The UID of the claim with the world.
    #[serde(rename = "claimUID")]
    pub claim_uid: Option<String>,
}
