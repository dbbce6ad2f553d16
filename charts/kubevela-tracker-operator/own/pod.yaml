# What this operator adds to the Deployment that all charts share.
args:
  - --mode={{ .Values.mode }}
  - --orphan-grace={{ .Values.orphanGrace }}
  - --clusters={{ .Values.clusters.via }}
  - {{ printf "--clusters-namespace=%s" .Values.clusters.namespace | quote }}
  - --clusters-full-access={{ and (eq .Values.mode "manage") .Values.clusters.fullAccess }}
