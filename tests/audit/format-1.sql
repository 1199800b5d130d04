BEGIN TRANSACTION;
CREATE TABLE about (name TEXT PRIMARY KEY, value TEXT NOT NULL);
INSERT INTO "about" VALUES('source','"/archive"');
INSERT INTO "about" VALUES('pseudonym key','""');
INSERT INTO "about" VALUES('modalities','["CT", "MR"]');
INSERT INTO "about" VALUES('stations','[]');
INSERT INTO "about" VALUES('sending back','false');
INSERT INTO "about" VALUES('analysis settings','{"all_slices": false, "muscular_fat": "apart", "cut_offs": null, "sr_title": "private", "selection": {"modalities": ["CT", "MR"], "min_slices": 1, "max_thickness_mm": 10.0, "max_tilt_deg": 35.0, "allow_derived": true, "preferred_thickness_mm": 3.0, "include_description": "", "exclude_description": "\\b(locali[sz]er|scout|m(in)?ip|vnc|vue|z.?eff(ective)?|electron density|iodine ?(map|density|overlay|no water|\\(water)|water ?\\(iodine)\\b"}}');
CREATE TABLE studies (
    key TEXT PRIMARY KEY,
    version TEXT NOT NULL,
    state TEXT NOT NULL,
    patient TEXT NOT NULL,
    day TEXT NOT NULL,
    rows TEXT NOT NULL
);
INSERT INTO "studies" VALUES('2.25.568883482305088897035464535294901120','1a803df31d67d9e19a41d81e84432e13','done','PAT-a	','2024-01-02','[{"study_month": "2024-01", "study_date": "2024-01-02", "patient_id": "PAT-a", "accession_number": "ACC-a", "study_uid": "2.25.568883482305088897035464535294901120", "series_uid": "2.25.443650383251675473378768050753261870", "folder": "a/axial", "modality": "CT", "series_description": "axial", "station": "CT1", "scanner_make": "SIEMENS", "series_number": 2, "status": "analyzed", "notes": "2 images", "models": "stand-in 1", "l3_body_area_cm2": 64.0, "t12_l4_body_volume_cm3": 64.0, "t12_l4_length_mm": 10.0, "weight_verdict": "implausible", "weight_header_kg": 176.0, "weight_estimate_kg": 80.0, "weight_low_kg": 60.0, "weight_high_kg": 100.0, "muscular_fat_counted": "apart", "l3_z_mm": 0.0, "l3_muscle_area_cm2": 30.1, "l3_muscle_density_hu": -4.0, "l3_sat_area_cm2": 20.0, "l3_vat_area_cm2": 10.0, "l3_muscular_fat_area_cm2": 1.5, "t12_l4_t12_z_mm": 5.0, "t12_l4_l4_z_mm": 0.0, "t12_l4_muscle_volume_cm3": 30.1}]');
CREATE INDEX studies_in_order ON studies (patient, day, key);
COMMIT;
PRAGMA user_version = 1;
